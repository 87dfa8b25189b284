//! build: -O2 {-flto|-flto=thin} --policy=complement
//! prepare: cc $FLAGS -c programs/parts/foreign.c
//! prepare: cc $FLAGS -c programs/parts/callee.S
//! prepare: ar rcs libforeign.a callee.o foreign.o
//! link: libforeign.a
#include "parts/call_foreign.h"
