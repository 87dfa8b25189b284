/* Binds the value to its address, so that cells fetched from or stored to the wrong word fail. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value ^ address}; }

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if ((cells.first ^ cells.second) != address)
    ml_fault(address);
  return cells.first;
}
