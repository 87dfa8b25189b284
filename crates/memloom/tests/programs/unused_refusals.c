// Code that cannot be rewritten does no harm where the linker drops it.
//! build: -O2 --policy=duplicate
//! link: programs/parts/foreign.c refusals/uses_gp.S refusals/computed_jump.S refusals/unknown_instruction.S
#include "parts/call_foreign.h"
