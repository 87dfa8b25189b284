// The file is its own policy, which is refused before any program is compiled.
//! build: --policy=refusals/policy_that_hangs.c
//! error: memloom: error: policy refusals/policy_that_hangs.c: ml_decode does not undo ml_encode: at address 0x…, 0x00000000 is encoded as {0x00000000, 0x00000000}, on which ml_decode does not finish within … instructions
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { for (;;) {} }
