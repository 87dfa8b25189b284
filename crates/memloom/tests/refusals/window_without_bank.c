#include <memloom.h>
int get(int *p ML_WINDOW("csr")) { return *p; }

//! build: -fno-caret-diagnostics --policy=duplicate
//! error: refusals/window_without_bank.c:2:5: error: no policy declares the bank `csr`, nor any other
