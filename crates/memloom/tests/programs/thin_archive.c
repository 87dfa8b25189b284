//! build: -O2 --policy=duplicate => object
//! prepare: mkdir nested
//! prepare: gcc $PORTABLE -c programs/parts/foreign.c
//! prepare: ar rcsT nested/libforeign.a foreign.o
//! link: nested/libforeign.a
#include "parts/call_foreign.h"
