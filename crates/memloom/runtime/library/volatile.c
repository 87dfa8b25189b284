/* What the compiler calls in place of memcpy, memmove and memset where a device may be involved.
   Volatile accesses are range-checked. They use 32-bit words where they can, as some devices require. */
#include <stddef.h>
#include <stdint.h>

typedef volatile uint32_t __attribute__((may_alias)) word;
typedef volatile unsigned char byte;

void *__memloom_volatile_memmove(void *to, const void *from, size_t length) {
  size_t unit = ((uintptr_t)to | (uintptr_t)from | length) % sizeof(word) ? 1 : sizeof(word);
  int backwards = (uintptr_t)to - (uintptr_t)from < length;
  for (size_t done = 0; done < length; done += unit) {
    size_t at = backwards ? length - unit - done : done;
    if (unit == 1)
      ((byte *)to)[at] = ((const byte *)from)[at];
    else
      *(word *)((byte *)to + at) = *(const word *)((const byte *)from + at);
  }
  return to;
}

__attribute__((alias("__memloom_volatile_memmove"))) void *__memloom_volatile_memcpy(void *, const void *, size_t);

void *__memloom_volatile_memset(void *to, int value, size_t length) {
  size_t at = 0;
  if ((uintptr_t)to % sizeof(word) == 0)
    for (; length - at >= sizeof(word); at += sizeof(word))
      *(word *)((byte *)to + at) = (unsigned char)value * (UINT32_MAX / 255);
  for (; at < length; at++)
    ((byte *)to)[at] = (unsigned char)value;
  return to;
}
