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

//! build: {-O0|-O2} -fno-caret-diagnostics --policy=windows/banks/integers.c
//! error: error: refusals/window_holders.c: `get` has its window `bank` in ordinary registers, so its address cannot be taken
//! error: refusals/window_holders.c:11:51: error: `main` has its window `bank` in ordinary registers, so it needs the C calling convention and a caller that holds them
//! error: refusals/window_holders.c:8:62: error: `only_load` has its window `bank` in ordinary registers, so the window ends where it returns, and nothing has used it
//! error: refusals/window_holders.c:9:28: error: the window `bank` is in ordinary registers, so a function that stores it must have it as a parameter, or call ml_window_load
//! error: refusals/window_holders.c:10:44: error: `twice` has its window `bank` in ordinary registers, which a second return from this call would reset
//! error: refusals/window_holders.c:5:29: error: `get` has its window `bank` in ordinary registers, so its caller must have that window too, or call ml_window_load
//! error: refusals/window_holders.c:6:25: error: `get` has its window `bank` in ordinary registers, so its address cannot be taken
