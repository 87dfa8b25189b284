#include <memloom.h>
int next(int *);
int first(int *p) { ml_window_load("bank", p, 4); __attribute__((musttail)) return next(p); }

//! build: -fno-caret-diagnostics --policy=windows/banks/integers.c
//! error: refusals/window_tail_call.c:3:5: error: a window in ordinary registers rules out a tail call here
