/* Makes a program print how many instructions it has run, by the core's own counter. */
#include <stdio.h>

static unsigned long start;

static unsigned long now(void) {
  unsigned long count;
  __asm__ volatile("csrr %0, minstret" : "=r"(count));
  return count;
}

__attribute__((constructor)) static void begin(void) { start = now(); }

__attribute__((destructor)) static void end(void) { printf("%lu\n", now() - start); }
