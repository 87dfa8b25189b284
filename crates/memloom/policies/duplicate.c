/* The second cell is a copy of the value. */
#include <memloom.h>

ML_BYTEWISE;

ml_cells ml_encode(ml_word value, uintptr_t address) {
  (void)address;
  return (ml_cells){value, value};
}

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.first != cells.second)
    ml_fault(address);
  return cells.first;
}
