// The file is its own policy, which is refused before any program is compiled.
//! build: --policy=refusals/policy_not_bytewise.c
//! error: memloom: error: policy refusals/policy_not_bytewise.c: the policy declares ML_BYTEWISE, but at address 0x…, 0x00000001 is encoded as {0x00000001, 0xffffffff}, and its bytes one by one, elsewhere, as {0x00000001, 0x000000ff}
#include <memloom.h>

ML_BYTEWISE;
ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, -value}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.first; }
