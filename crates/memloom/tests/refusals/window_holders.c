#include <memloom.h>
#include <setjmp.h>
#define WINDOW int *p ML_WINDOW("bank")
static int get(WINDOW) { return *p; }
int unheld(int *p) { return get(p); }
void *address(WINDOW) { return get; }
int (*table[])(int *) = {get};
void only_load(int *from) { ml_window_load("bank", from, 4); }
void only_store(int *to) { ml_window_store("bank", to, 4); }
int twice(WINDOW, jmp_buf buffer) { return setjmp(buffer) + *p; }
int main(int count, char **p ML_WINDOW("bank")) { return **p; }

//! build: {-O0|-O2} -c -fno-caret-diagnostics --policy=windows/banks/integers.c
