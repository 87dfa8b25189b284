// The file is its own policy, which is refused before any program is compiled.
//! build: --policy=refusals/policy_without_decode.c
//! error: memloom: error: policy refusals/policy_without_decode.c: it does not define ml_decode; a codec needs both ml_encode and ml_decode
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }
