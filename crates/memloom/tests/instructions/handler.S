#include <memloom/instructions.h>
#define CALLER_SAVED 1,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31

  .balign 4
  .globl handler
  .type handler,@function
handler:
#ifndef UNAWARE
  ML_TRAP_ENTRY
#endif
  addi sp, sp, -128
  .irp n, CALLER_SAVED
  sw x\n, 4 * \n(sp)
  .endr
  call on_trap
#if !defined UNAWARE && !defined FORGETFUL
  ML_TRAP_RESTORE
#endif
  .irp n, CALLER_SAVED
  lw x\n, 4 * \n(sp)
  .endr
  addi sp, sp, 128
  mret
  .size handler, . - handler
