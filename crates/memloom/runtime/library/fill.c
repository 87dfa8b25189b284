/* picolibc's memset jumps into a row of stores by arithmetic on their size, so it cannot be
   rewritten. For hooks, this one makes the same stores in the same order. */
#include <stddef.h>
#include <stdint.h>

typedef volatile uintptr_t __attribute__((may_alias)) word;
enum { BLOCK = 16 };

static inline void fill_backwards(volatile unsigned char *start, int value, size_t length) {
  while (length)
    start[--length] = (unsigned char)value;
}

__attribute__((weak)) void *memset(void *start, int value, size_t length) {
  unsigned char *at = start;
  size_t head = -(uintptr_t)at % BLOCK;
  if (length >= BLOCK) {
    fill_backwards(at, value, head);
    at += head, length -= head;
    uintptr_t pattern = (unsigned char)value;
    for (unsigned shift = 8; shift < 8 * sizeof(word); shift *= 2)
      pattern |= pattern << shift;
    for (; length >= BLOCK; at += BLOCK, length -= BLOCK)
      for (size_t index = 0; index < BLOCK / sizeof(word); index++)
        ((word *)at)[index] = pattern;
  }
  fill_backwards(at, value, length);
  return start;
}
