#include <memloom.h>
int get(int *p ML_WINDOW("bank")) { return *p; }

//! build: -fno-caret-diagnostics -ffixed-x18 --policy=windows/banks/integers.c
//! error: refusals/window_reserved.c:2:5: error: the bank `bank` has the register s2, which is reserved
