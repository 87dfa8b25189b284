/* memcpy, memmove and memcmp for encoded memory, where an access costs far more than a shift. They
   go by words whatever the alignment, and never read a byte outside the blocks: in an interrupt
   handler that one could be half written. */
#include "replacement.h"
#include <string.h>

typedef unsigned char byte;
enum { WORD = sizeof(word), BITS = 8 * WORD, SHORT = 3 * WORD };

/* Gives whole words from a place that is not aligned. */
struct reader {
  const word *next;
  /* The bytes that have been loaded and not yet given. */
  word ahead;
  unsigned bits;
};

static inline struct reader read_from(const byte *from) {
  struct reader reader = {0};
  AS_WRITTEN for (; (uintptr_t)from % WORD; reader.bits += 8)
    reader.ahead |= (word)*from++ << reader.bits;
  reader.next = (const word *)from;
  return reader;
}

/* It loads up to WORD - 1 bytes beyond the word that it gives. */
static inline word read_word(struct reader *reader) {
  word loaded = *reader->next++, given = reader->ahead | loaded << reader->bits;
  reader->ahead = loaded >> (BITS - reader->bits);
  return given;
}

/* Each byte is loaded before any later one is stored, so `to` may lie below `from` and overlap it. */
OWN_LOOPS __attribute__((noinline)) static void *copy_forwards(void *start, const void *source, size_t length) {
  byte *to = start, *end = to + length;
  const byte *from = source;
  if (length >= SHORT || (length >= WORD && ((uintptr_t)to | (uintptr_t)from) % WORD == 0)) {
    AS_WRITTEN while ((uintptr_t)to % WORD)
      *to++ = *from++;
    word *words = (word *)to;
    size_t count = (size_t)(end - to) / WORD;
    if ((uintptr_t)from % WORD) {
      struct reader reader = read_from(from);
      AS_WRITTEN for (word *last = words + count - 1; words != last; words++)
        *words = read_word(&reader);
    } else {
      const word *others = (const word *)from;
      AS_WRITTEN for (word *last = words + (count & -4ul); words != last; words += 4, others += 4)
        for (int index = 0; index < 4; index++)
          words[index] = others[index];
      AS_WRITTEN for (word *last = words + count % 4; words != last; words++)
        *words = *others++;
    }
    from += (byte *)words - to;
    to = (byte *)words;
  }
  AS_WRITTEN while (to != end)
    *to++ = *from++;
  return start;
}

__attribute__((weak, alias("copy_forwards"))) void *memcpy(void *, const void *, size_t);

REPLACEABLE void *memmove(void *start, const void *source, size_t length) {
  if ((uintptr_t)start - (uintptr_t)source >= length)
    return copy_forwards(start, source, length);
  byte *to = (byte *)start + length;
  const byte *from = (const byte *)source + length;
  if (length >= SHORT && ((uintptr_t)to ^ (uintptr_t)from) % WORD == 0) {
    AS_WRITTEN while ((uintptr_t)to % WORD)
      *--to = *--from;
    AS_WRITTEN for (byte *last = to - ((size_t)(to - (byte *)start) & -WORD); to != last;)
      *(word *)(to -= WORD) = *(const word *)(from -= WORD);
  }
  while (to != start)
    *--to = *--from;
  return start;
}

REPLACEABLE int memcmp(const void *left, const void *right, size_t length) {
  const byte *a = left, *b = right, *end = a + length;
  if (length >= SHORT) {
    AS_WRITTEN for (; (uintptr_t)a % WORD; a++, b++)
      if (*a != *b)
        return *a - *b;
    const word *words = (const word *)a, *last = words + (size_t)(end - a) / WORD;
    if ((uintptr_t)b % WORD) {
      struct reader reader = read_from(b);
      AS_WRITTEN for (last--; words != last && *words == read_word(&reader);)
        words++;
    } else {
      const word *others = (const word *)b, *rows_end = words + ((last - words) & -4);
      AS_WRITTEN while (words != rows_end && words[0] == others[0] && words[1] == others[1] &&
                        words[2] == others[2] && words[3] == others[3])
        words += 4, others += 4;
      AS_WRITTEN for (; words != last && *words == *others; others++)
        words++;
    }
    b += (const byte *)words - a;
    a = (const byte *)words;
  }
  AS_WRITTEN for (; a != end; a++, b++)
    if (*a != *b)
      return *a - *b;
  return 0;
}
