// One object from -r, which holds woven code and code still to be rewritten.
//! build: {-O2 -g|-O2 -flto} --policy=duplicate => object
//! prepare: cc $FLAGS -r programs/parts/foreign.c programs/parts/callee.S -o both.o
//! link: both.o -Wl,--undefined=own_convention
#include "parts/call_foreign.h"
