//! build: --policy=refusals/policy_with_pointer.c
//! error: memloom: error: policy refusals/policy_with_pointer.c: its cells or its state depend on the address of its own code or data, which differs in every program; keep an index in place of a pointer
#include <memloom.h>

static const char key;
ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value ^ (uintptr_t)&key}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) { return cells.first; }
