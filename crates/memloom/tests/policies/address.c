/* The second cell depends on the address. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value + address}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.second - address != cells.first) ml_fault(address);
  return cells.first;
}
