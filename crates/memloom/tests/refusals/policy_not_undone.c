// The file is its own policy, which is refused before any program is compiled.
//! build: --policy=refusals/policy_not_undone.c
//! error: memloom: error: policy refusals/policy_not_undone.c: ml_decode does not undo ml_encode: at address 0x…, 0xffffffff is encoded as {0xffffffff, 0xffffffff}, which decodes to 0x7fffffff
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.first & 0x7fffffff; }
