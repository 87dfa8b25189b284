/* Bytewise, with a key on each cell, so that sign extension does not commute with it. */
#include <memloom.h>

ML_BYTEWISE;

ml_cells ml_encode(ml_word value, uintptr_t address) {
  return (ml_cells){value ^ 0xa5a5a5a5, value ^ 0x3c3c3c3c};
}
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if ((cells.first ^ cells.second) != 0x99999999) ml_fault(address);
  return cells.first ^ 0xa5a5a5a5;
}
