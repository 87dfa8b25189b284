/* A checksum from a loop and a table, short enough to inline. */
#include <memloom.h>

static const uint16_t remainders[16] = {0x0000, 0x1021, 0x2042, 0x3063, 0x4084, 0x50a5,
                                        0x60c6, 0x70e7, 0x8108, 0x9129, 0xa14a, 0xb16b,
                                        0xc18c, 0xd1ad, 0xe1ce, 0xf1ef};

#ifndef CHECKSUM_ATTRIBUTES
#define CHECKSUM_ATTRIBUTES
#endif

CHECKSUM_ATTRIBUTES static ml_word checksum(ml_word value) {
  uint16_t sum = 0xffff;
  for (; value; value >>= 4)
    sum = sum << 4 ^ remainders[sum >> 12 ^ (value & 15)];
  return sum;
}

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, checksum(value)}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.second != checksum(cells.first)) ml_fault(address);
  return cells.first;
}
