/* Takes the place of those routines of picolibc's that do not suit encoded memory. */
#define _GNU_SOURCE
#include "replacement.h"
#include <string.h>

/* picolibc's jumps into a row of stores by arithmetic on their size, which weaving changes. */
REPLACEABLE void *memset(void *start, int value, size_t length) {
  unsigned char *at = start, *end = at + length;
  if (length >= 2 * sizeof(word)) {
    word pattern = (unsigned char)value;
    for (unsigned shift = 8; shift < 8 * sizeof(word); shift *= 2)
      pattern |= pattern << shift;
    AS_WRITTEN for (; (uintptr_t)at % sizeof(word); at++)
      *at = (unsigned char)value;
    word *words = (word *)at;
    size_t count = (size_t)(end - at) / sizeof(word);
    AS_WRITTEN for (word *last = words + (count & -8ul); words != last; words += 8)
      for (int index = 0; index < 8; index++)
        words[index] = pattern;
    AS_WRITTEN for (word *last = words + count % 8; words != last; words++)
      *words = pattern;
    at = (unsigned char *)words;
  }
  AS_WRITTEN for (; at != end; at++)
    *at = (unsigned char)value;
  return start;
}

/* picolibc's versions of the rest read whole words, past the end of a string. In an interrupt
   handler, that could find a neighbouring byte half written, and raise a false alarm. */

REPLACEABLE size_t strlen(const char *text) {
  const char *end = text;
#ifdef __ML_WHOLE_WORDS
  /* Here no byte is ever half written, and the load of one checks all of its word anyway. A volatile
     load lets no interrupt change a neighbour between the two cells. */
  AS_WRITTEN for (; (uintptr_t)end % sizeof(word); end++)
    if (!*end)
      return (size_t)(end - text);
  const word ones = UINTPTR_MAX / 255;
  for (word value; value = *(const volatile word *)end, !((value - ones) & ~value & ones << 7);)
    end += sizeof(word);
  AS_WRITTEN
#endif
  while (*end)
    end++;
  return (size_t)(end - text);
}

REPLACEABLE int strcmp(const char *a, const char *b) {
  while (*a && *a == *b)
    a++, b++;
  return (unsigned char)*a - (unsigned char)*b;
}

REPLACEABLE int strncmp(const char *a, const char *b, size_t limit) {
  for (; limit; limit--, a++, b++)
    if (!*a || *a != *b)
      return (unsigned char)*a - (unsigned char)*b;
  return 0;
}

OWN_LOOPS static char *copy(char *to, const char *from) {
  while ((*to = *from++))
    to++;
  return to;
}

REPLACEABLE char *stpcpy(char *to, const char *from) { return copy(to, from); }

REPLACEABLE char *strcpy(char *to, const char *from) { return copy(to, from), to; }

REPLACEABLE char *strcat(char *to, const char *from) { return copy(to + strlen(to), from), to; }

OWN_LOOPS static char *copy_at_most(char *to, const char *from, size_t limit) {
  while (limit-- && *from)
    *to++ = *from++;
  return to;
}

OWN_LOOPS static char *copy_and_pad(char *to, const char *from, size_t size) {
  char *end = copy_at_most(to, from, size);
  return memset(end, 0, size - (size_t)(end - to));
}

REPLACEABLE char *stpncpy(char *to, const char *from, size_t size) { return copy_and_pad(to, from, size); }

REPLACEABLE char *strncpy(char *to, const char *from, size_t size) { return copy_and_pad(to, from, size), to; }

REPLACEABLE char *strncat(char *to, const char *from, size_t limit) {
  *copy_at_most(to + strlen(to), from, limit) = 0;
  return to;
}

REPLACEABLE char *strchr(const char *text, int wanted) {
  for (; *text != (char)wanted; text++)
    if (!*text)
      return NULL;
  return (char *)text;
}

REPLACEABLE void *memchr(const void *bytes, int wanted, size_t length) {
  for (const unsigned char *at = bytes; length; length--, at++)
    if (*at == (unsigned char)wanted)
      return (void *)at;
  return NULL;
}

REPLACEABLE void *rawmemchr(const void *bytes, int wanted) { return memchr(bytes, wanted, SIZE_MAX); }

REPLACEABLE void *memccpy(void *to, const void *from, int last, size_t length) {
  const unsigned char *source = from;
  for (unsigned char *at = to; length; length--)
    if ((*at++ = *source++) == (unsigned char)last)
      return at;
  return NULL;
}
