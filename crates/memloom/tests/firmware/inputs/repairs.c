/* Reads a variable and a constant twice each, after the debugger has flipped a bit in both. */
#include "check.h"
#include <memloom.h>

ml_word variable = 0x12345678;
const ml_word constant = 0x7e57ab1e;

static void read_twice(const char *name, const ml_word *word) {
  for (int turn = 0; turn < 2; turn++) {
    unsigned long value = *OPAQUE(word);
    __asm__ volatile("" : "+r"(value) : : "memory");
    printf("%s %lx, %u repairs\n", name, value, (unsigned)ml_repair_count());
  }
}

int main(void) {
  checkpoint();
  read_twice("variable", &variable);
  read_twice("constant", &constant);
  checkpoint();
}
