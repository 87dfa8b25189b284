// Each way for an ordinary access to reach plain memory, alone, so that no other keeps the range
// checks in the program.
//! build: -O2 -DWAY={1|2|3|4|5|6|7} --policy=duplicate --layout=interleaved
//! build: -O2 -DWAY=1 -march=rv64imafdc --policy=an --layout=interleaved --weave=shared
//! build: {-O0|-O2} -DWAY=4 --policy=mask
#include "parts/test.h"
#include <memloom.h>

/* Reads by a volatile access, which is always range-checked, to have something to compare with. */
static int is_read_alike(const unsigned char *ordinary, const volatile unsigned char *checked) {
  return *ordinary == *checked;
}

static NOINLINE int first_byte(const unsigned char *at) { return *at; }

int main(int count, char **arguments) {
  (void)arguments;
#if WAY == 1
  const unsigned char *code = (const unsigned char *)main + count - 1;
  CHECK(first_byte(code) == *(const volatile unsigned char *)code);
#elif WAY == 2
  static const unsigned char table[] __attribute__((section(".text.table"))) = {7, 8};
  CHECK(first_byte(OPAQUE(table + count)) == 8);
#elif WAY == 3
  static volatile unsigned char ring[4] = {9};
  CHECK(first_byte((void *)OPAQUE(ml_physical_address(ring))) == 9);
#elif WAY == 4
  for (int index = 0; index < 4 * count; index++)
    *(uint32_t *)(0x84000000u + 4 * index) = 0x1234 + index;
  __asm__ volatile("" : : : "memory");
  CHECK(*(volatile uint32_t *)0x84000008 == 0x1236);
#elif WAY == 5
  extern const unsigned char _etext[];
  CHECK(is_read_alike(OPAQUE(_etext - 2 * count), OPAQUE(_etext - 2 * count)));
#elif WAY == 6
  static volatile unsigned char named_in_assembly[4] __asm__("named_in_assembly");
  const unsigned char *formed;
  __asm__("lla %0, named_in_assembly" : "=r"(formed));
  named_in_assembly[count] = 6;
  CHECK(first_byte(formed + count) == 6);
#else
  *(volatile unsigned char *)0x84000000 = 5;
  CHECK(first_byte(OPAQUE((unsigned char *)0x84000000 + count - 1)) == 5);
#endif
}
