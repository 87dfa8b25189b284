//! build: {-O0 -g|-O2|-Oz|-O2 -mno-relax|-O2 -mcmodel=medany -mno-relax} --policy=complement => object
//! prepare: clang $PORTABLE -c programs/parts/foreign.c
//! link: foreign.o
#include "parts/call_foreign.h"
