/* Accesses at which every register is live. */
#define WORD (__riscv_xlen / 8)
#if __riscv_xlen == 64
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif
#define OTHERS 1,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#define FLOATS 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#define FRAME (32 * WORD)

  .macro function name
  .section .text.\name,"axR",@progbits
  .balign 4
  .globl \name
  .type \name,@function
\name:
  .endm

  .macro each op, registers:vararg
  .irp n, \registers
  \op x\n, \n * WORD(sp)
  .endr
  .endm

  .macro save registers:vararg
  addi sp, sp, -FRAME
  each STORE, \registers
  .endm

  .macro restore registers:vararg
  each LOAD, \registers
  addi sp, sp, FRAME
  .endm

/* Gives each register a value of its own, from the seed in a0. */
  .macro fill
  .irp n, OTHERS
  addi x\n, a0, \n
  .endr
  .endm

/* Leaves zero in a0 if they all still have it. */
  .macro compare
  .irp n, OTHERS
  sub x\n, x\n, a0
  addi x\n, x\n, -\n
  .endr
  li a0, 0
  .irp n, OTHERS
  or a0, a0, x\n
  .endr
  .endm

#define CALLEE_SAVED 1,8,9,18,19,20,21,22,23,24,25,26,27

/* Calls the handler whose address is in mscratch. The test compares the registers around it. */
  function trap_entry
  save 10,OTHERS
#if __riscv_flen == 64
  addi sp, sp, -32 * 8
  .irp n, FLOATS
  fsd f\n, \n * 8(sp)
  fcvt.d.w f\n, sp
  .endr
#endif
  csrr a0, mscratch
  fill
  jalr a0
#if __riscv_flen == 64
  .irp n, FLOATS
  fld f\n, \n * 8(sp)
  .endr
  addi sp, sp, 32 * 8
#endif
  restore 10,OTHERS
  mret
  .size trap_entry, . - trap_entry

  function crowded
  save CALLEE_SAVED
  fill
  STORE t0, 5 * WORD(sp)
  sh t1, 6 * WORD(sp)
  sb t2, 7 * WORD(sp)
  LOAD t0, 5 * WORD(sp)
  lh t1, 6 * WORD(sp)
  lbu t2, 7 * WORD(sp)
  compare
  restore CALLEE_SAVED
  ret
  .size crowded, . - crowded

/* What a trap entry does, but with interrupts enabled, as on a core that lets them nest. */
  function save_and_restore
  save CALLEE_SAVED
  fill
  save 10,OTHERS
  not a0, a0
  fill
  restore 10,OTHERS
  compare
  restore CALLEE_SAVED
  ret
  .size save_and_restore, . - save_and_restore
