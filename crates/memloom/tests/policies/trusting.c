/* Two shares and no check: every pair of cells is a codeword. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value ^ address, address}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.first ^ cells.second; }
