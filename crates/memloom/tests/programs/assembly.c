// Assembly files that follow no convention but their own.
//! build: -O2 $CODECS => object
//! build: -O0 -g {-mno-relax|-march=rv32i} --policy=duplicate
//! build: $HOOKED
//! link: programs/parts/routines.S programs/parts/callee.S
#include "parts/test.h"

int call_own_conventions(int *), data_in_code(void), encoded_loads(int *);
int jump_through_table(int, int *), on_other_stack(void **, int (*)(void));
int own_semihosting(int, const void *), trap_with_all_live(void);
extern char trap_vector[];

int words[] = {0x1f2, 0x77777777}, traps;
_Alignas(16) char stack[2048];

void on_trap(void) { traps++; }
static int on_own_stack(void) { return (uintptr_t)((char *)OPAQUE(&(int){0}) - stack) < sizeof stack; }

int main(void) {
  SHOW(call_own_conventions(words));
  SHOW(data_in_code());
  SHOW(encoded_loads(words));
  SHOW(jump_through_table(0, words));
  SHOW(jump_through_table(1, words));
  CHECK(on_other_stack(&(void *){stack + sizeof stack}, on_own_stack));
  enum { WRITE_STRING = 4 };
  char text[] = "through its own call\n";
  own_semihosting(WRITE_STRING, text);
  CHECK((uintptr_t)OPAQUE(&trap_vector[0]) % 64 == 0);
  SHOW(trap_with_all_live());
  CHECK(traps == 1);
}
