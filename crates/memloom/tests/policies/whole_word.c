/* The complement, without saying that it is bytewise. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, ~value}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.first != ~cells.second) ml_fault(address);
  return cells.first;
}
