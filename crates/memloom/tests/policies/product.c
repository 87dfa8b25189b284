/* Multiplies two variables, which on RV32I is a call into libgcc. */
#include <memloom.h>

static ml_word product(ml_word value) { return value * (2 * (value & 6) + 3); }

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, product(value)}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.second != product(cells.first)) ml_fault(address);
  return cells.first;
}
