/* Repairs from the second cell, which is wrong if that is the damaged one; and gives up on some. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (cells.first == cells.second)
    return cells.first;
  if (cells.second % 3 == 0)
    ml_fault(address);
  return ml_repair(address, cells.second);
}
