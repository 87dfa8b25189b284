/* Repairs any one flipped bit and detects any two.

   Each bit of the value shows in three neighbouring bits of the second cell, around the word. No
   two values have the same second cell, and two bits of the value change at least two of it, so
   codewords differ in at least four bits. */
#include <memloom.h>

enum { BITS = 8 * sizeof(ml_word) };

static ml_word rotate(ml_word value, unsigned by) { return value << by | value >> (BITS - by); }

static ml_word parity(ml_word value) { return value ^ rotate(value, 1) ^ rotate(value, 2); }

__attribute__((cold, noinline)) static ml_word repair(ml_word first, ml_word syndrome, uintptr_t address) {
  for (ml_word bit = 1; bit; bit <<= 1) {
    if (syndrome == bit)
      return ml_repair(address, first);
    if (syndrome == parity(bit))
      return ml_repair(address, first ^ bit);
  }
  ml_fault(address);
}

ml_cells ml_encode(ml_word value, uintptr_t address) {
  (void)address;
  return (ml_cells){value, parity(value)};
}

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  ml_word expected = parity(cells.first);
  if (cells.second != expected)
    return repair(cells.first, cells.second ^ expected, address);
  return cells.first;
}
