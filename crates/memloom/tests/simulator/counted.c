// Prints the instructions that 500 loads and 500 stores take, by the core's own counter.
#include <stdio.h>

unsigned long words[500];

__attribute__((noinline)) void work(unsigned long *word) {
#pragma clang loop unroll(disable)
  for (int index = 0; index < 500; index++)
    word[index] += index + 1;
}

int main(void) {
  register unsigned long *argument __asm__("a0") = words;
  unsigned long before, after;
  __asm__ volatile("csrr %0, minstret" : "=r"(before), "+r"(argument) : : "memory");
  work(argument);
  __asm__ volatile("csrr %0, minstret" : "=r"(after) : : "memory");
  printf("%lu\n", after - before);
}
