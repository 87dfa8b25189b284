#include <memloom.h>
int get(int *p ML_WINDOW("bank")) { return *p; }

//! build: -c -fno-caret-diagnostics -ffixed-x18 --policy=windows/banks/integers.c
