//! build: {-O0|-O2|-Os} {|-g -mno-relax} --policy=duplicate => object
//! build: -O2 {-mcmodel=medany|-msave-restore -g|-march=rv32i} --policy=complement => object
//! build: -O2 --policy=policies/{scrambled|table}.c => object
//! build: $HOOKED
//! prepare: gcc $PORTABLE -fipa-ra -c programs/parts/foreign.c
//! link: foreign.o
#include "parts/call_foreign.h"
