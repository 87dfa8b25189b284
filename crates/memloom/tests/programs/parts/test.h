#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define SHOW(value) printf("%s = %lx\n", #value, (unsigned long)(value))
#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

/* The same value, of which the optimiser knows nothing. */
#define OPAQUE(value) ({ __auto_type hidden = (value); __asm__ volatile("" : "+r"(hidden)); hidden; })

#define EIGHT(each, a) each(a##0) each(a##1) each(a##2) each(a##3) each(a##4) each(a##5) each(a##6) each(a##7)
/* With the octal numbers 000 to 047. */
#define FORTY(each) EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03) EIGHT(each, 04)

static inline uint32_t digest(const void *bytes, size_t length) {
  uint32_t sum = 0;
  for (const unsigned char *at = bytes; length--; at++)
    sum = sum * 33 + *at;
  return sum;
}
