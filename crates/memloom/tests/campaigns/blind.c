/* Checks only some values, so one load is caught at one time and not at another. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if ((cells.first ^ cells.second) & (cells.second & 4 ? 0xffff00ff : -1))
    ml_fault(address);
  return cells.first;
}
