/* picolibc's memset jumps into a row of stores by arithmetic on their size, which weaving changes. */
#include <stdint.h>
#include <string.h>

typedef uintptr_t __attribute__((may_alias)) word;

void *memset(void *start, int value, size_t length) {
  unsigned char *at = start, *end = at + length;
  if (length >= 2 * sizeof(word)) {
    word pattern = (unsigned char)value;
    for (unsigned shift = 8; shift < 8 * sizeof(word); shift *= 2)
      pattern |= pattern << shift;
    for (; (uintptr_t)at % sizeof(word); at++)
      *at = (unsigned char)value;
    word *words = (word *)at;
    size_t count = (size_t)(end - at) / sizeof(word);
    for (word *last = words + (count & -8ul); words != last; words += 8)
      for (int index = 0; index < 8; index++)
        words[index] = pattern;
    for (word *last = words + count % 8; words != last; words++)
      *words = pattern;
    at = (unsigned char *)words;
  }
  for (; at != end; at++)
    *at = (unsigned char)value;
  return start;
}
