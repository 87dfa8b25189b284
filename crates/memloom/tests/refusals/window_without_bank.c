#include <memloom.h>
int get(int *p ML_WINDOW("csr")) { return *p; }

//! build: -c -fno-caret-diagnostics --policy=duplicate
