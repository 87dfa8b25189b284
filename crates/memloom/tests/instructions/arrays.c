#include <stdio.h>

short a[1000], b[1000];

__attribute__((noinline)) void step(void) {
#ifdef UNROLL
#pragma clang loop unroll_count(UNROLL)
#endif
  for (int i = 0; i < 1000; i++) {
    a[i] += 1;
    b[i] += 1;
  }
}

int main(void) {
  for (int i = 0; i < 1000; i++)
    a[i] = i, b[i] = 32767 - i;
  step();
  for (int i = 0; i < 1000; i++)
    if (a[i] != i + 1 || b[i] != (short)(32768 - i))
      return 1;
  puts("right");
}
