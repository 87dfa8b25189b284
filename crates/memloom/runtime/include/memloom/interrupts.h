/* Keeps interrupts out for a while, in machine mode on RISC-V. It is for memloom's own policies. */
#pragma once
#include <memloom.h>

enum { __ML_INTERRUPT_ENABLE = 8 };

/* Returns the bit of mstatus that says whether they were on. */
__attribute__((always_inline)) static inline ml_word __ml_mask_interrupts(void) {
  ml_word status;
  __asm__ volatile("csrrci %0, mstatus, %1" : "=r"(status) : "i"(__ML_INTERRUPT_ENABLE) : "memory");
  return status & __ML_INTERRUPT_ENABLE;
}

__attribute__((always_inline)) static inline void __ml_restore_interrupts(ml_word state) {
  __asm__ volatile("csrs mstatus, %0" : : "r"(state) : "memory");
}
