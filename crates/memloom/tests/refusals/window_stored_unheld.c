#include <memloom.h>
void only_store(int *to) { ml_window_store("bank", to, 4); }

//! build: -c -fno-caret-diagnostics --policy=windows/banks/integers.c
