// Compiled with -S, and then assembled.
//! build: {-O0|-O2 -g|-Oz -mno-relax|-O2 -fPIC} --policy=duplicate
//! build: -O2 --policy=policies/{address|table}.c
//! prepare: cc $FLAGS -S programs/parts/foreign.c
//! prepare: cc $FLAGS -c foreign.s
//! link: foreign.o
#include "parts/call_foreign.h"
