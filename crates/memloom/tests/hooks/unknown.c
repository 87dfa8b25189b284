#include <immintrin.h>
#include <memloom.h>

void save(void *area) { _fxsave(area); }
ML_UNHOOKED void restore(void *area) { _fxrstor(area); }
void bump(int *at) { __asm__("incl %0" : "+m"(*at)); }
