// The file is its own policy, which is refused before any program is compiled.
//! build: --policy=refusals/policy_with_error.c
//! error: refusals/policy_with_error.c:21:69: error: no member named 'third' in 'ml_cells'
//! error:    21 | ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.third; }
//! error:       |                                                               ~~~~~ ^
//! error: 1 error generated.
#include <memloom.h>

#line 20
ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.third; }
