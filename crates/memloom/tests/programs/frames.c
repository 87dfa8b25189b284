// The accesses that only the back end makes to the stack.
//! build: $SWEEP
//! build: $TARGETS
//! build: -O2 -fno-omit-frame-pointer --policy=duplicate => spill frame stack-argument varargs
//! build: -O2 -fstack-protector-all -funwind-tables --policy=duplicate
//! build: -O2 -ffixed-x18 -ffixed-x31 -ffunction-sections -fdata-sections --policy=complement
//! build: $HOOKED
//! build: $SHARED => outlined
#include "parts/test.h"
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>

unsigned numbers[40];

NOINLINE unsigned spills(unsigned rounds) {
#define LOAD(n) unsigned v##n = numbers[n] + n;
#define STIR(n) last = v##n += last ^ v##n >> 3;
  unsigned last = 1;
  FORTY(LOAD)
  while (rounds--) {
    FORTY(STIR)
  }
  return last;
}

struct large { char name[13]; short parts[9]; };

NOINLINE long long on_the_stack(int a, int b, int c, int d, int e, int f, int g, long long split,
                                signed char i, short j, double k, struct large l) {
  return a + b + c + d + e + f + g + split * i + j + (int)k + l.name[12] + l.parts[8];
}

NOINLINE long long variadic(const char *kinds, ...) {
  va_list first, copy;
  va_start(first, kinds);
  va_copy(copy, first);
  long long sum = va_arg(copy, int);
  for (; *kinds; kinds++)
    sum = sum * 3 + (*kinds == 'i'   ? va_arg(first, int)
                     : *kinds == 'l' ? va_arg(first, long long)
                                     : (int)va_arg(first, double));
  va_end(copy);
  va_end(first);
  return sum;
}

NOINLINE unsigned variable_frame(int length) {
  _Alignas(128) unsigned char aligned[128];
  short array[length];
  char *more = memset(alloca(length + 1), length, length + 1);
  for (int at = 0; at < length; at++)
    array[at] = -at;
  memset(aligned, length, sizeof aligned);
  unsigned deeper = length > 3 ? variable_frame(length / 2) : 0;
  return deeper + digest(array, sizeof array) + more[length] + OPAQUE(&aligned[0])[127];
}

NOINLINE unsigned large_frame(int a, int b, int c, int d, int e, int f, int g, int h, int far) {
  unsigned near[600], middle[1100], distant[18000];
  near[599] = a + b, middle[0] = c + d, middle[1099] = e + f, distant[17999] = g + h;
  __asm__ volatile("" : : "r"(near), "r"(middle), "r"(distant) : "memory");
  return spills(1) + near[599] * middle[0] + middle[1099] * distant[17999] + far;
}

static jmp_buf way_out;

NOINLINE void descend(int depth) {
  if (depth == 0)
    longjmp(way_out, 7);
  descend(depth - 1);
  numbers[0]++;
}

NOINLINE int saves_only_its_link(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
  return abs(OPAQUE(&abs)(g + i));
}

int main(void) {
  SHOW(OPAQUE(&saves_only_its_link)(1, 2, 3, 4, 5, 6, 700, 8, 9000));
  SHOW(spills(OPAQUE(5)));
  struct large large = {"twelve bytes", {[8] = -300}};
  SHOW(OPAQUE(&on_the_stack)(1, 2, 3, 4, 5, 6, 7, 0x123456789, -3, -4, 9.5, large) >> 4);
  SHOW(variadic("ildiildli", 1, 2LL << 33, 3.0, 4, 5, 6LL, 7.0, 8LL, 9) >> 8);
  SHOW(variable_frame(OPAQUE(37)));
  SHOW(OPAQUE(&large_frame)(1, 2, 3, 4, 5, 6, 7, 8, 9));
  volatile int visits = 0;
  if (setjmp(way_out) != 7 || visits < 3)
    visits++, descend(10);
  SHOW(visits);
}
