/* What access.c and its callers share. It follows a policy's text, so its names are reserved ones. */
#pragma once

#include <memloom.h>

register uintptr_t __memloom_gp __asm__("gp");

#ifdef __ML_INTERLEAVED
#define __ML_STRIDE 2
static inline uintptr_t __memloom_second(uintptr_t __at) { return (uint32_t)(2 * __at); }
#else
#define __ML_STRIDE 1
static inline uintptr_t __memloom_second(uintptr_t __at) { return __at + __memloom_gp; }
#endif

#if __riscv_xlen == 64
#define __ML_LOAD_WORD __memloom_ld
#define __ML_STORE_WORD __memloom_sd
#else
#define __ML_LOAD_WORD __memloom_lw
#define __ML_STORE_WORD __memloom_sw
#endif

/* Each takes the address, any value to store, and the second address. */
typedef ml_word __memloom_loader(uintptr_t, ml_word, uintptr_t);
typedef void __memloom_storer(uintptr_t, ml_word, uintptr_t);
__memloom_loader __memloom_lbu, __memloom_lhu, __memloom_lwu, __ML_LOAD_WORD;
__memloom_storer __memloom_sb, __memloom_sh, __memloom_sw, __ML_STORE_WORD;

extern const int __memloom_bytewise;
