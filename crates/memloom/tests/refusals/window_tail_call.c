#include <memloom.h>
int next(int *);
int first(int *p) { ml_window_load("bank", p, 4); __attribute__((musttail)) return next(p); }

//! build: -c -fno-caret-diagnostics --policy=windows/banks/integers.c
