// The member that cannot be rewritten is not linked in.
//! build: -O2 --policy=duplicate => object
//! prepare: gcc $PORTABLE -c programs/parts/foreign.c refusals/uses_gp.S
//! prepare: ar rcs libforeign.a uses_gp.o foreign.o
//! link: -L. -lforeign
#include "parts/call_foreign.h"
