/* Stores a count of all stores beside the value, so that under a block cipher the same value never
   gives the same block again. It detects nothing, and hides nothing by itself. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) {
  (void)address;
  return (ml_cells){value, ++ml_state};
}

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  (void)address;
  return cells.first;
}
