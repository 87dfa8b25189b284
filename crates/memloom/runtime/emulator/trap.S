/* The illegal-instruction handler. It works on the stack of the code that trapped, and leaves
   mscratch to the program. */
#define ILLEGAL_INSTRUCTION 2
#define WORD (__riscv_xlen / 8)
#define FRAME (32 * WORD)
#if __riscv_xlen == 64
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif
#ifdef __riscv_e
#define FROM_X6 6,7,8,9,10,11,12,13,14,15
#else
#define FROM_X6 6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#endif

  .option arch, +zicsr
  .section .text.__memloom_emulate,"ax",@progbits
  /* Some cores want this much of a trap vector. */
  .balign 64
  .globl __memloom_emulate
  .type __memloom_emulate,@function
__memloom_emulate:
  addi sp, sp, -16
  STORE t0, 0(sp)
  jal t0, __memloom_filter_trap
  /* No register is free for a jump. So the trap happens again, now with the earlier handler. */
  LOAD t0, __memloom_earlier_trap_handler
  csrw mtvec, t0
  LOAD t0, 0(sp)
  addi sp, sp, 16
  mret
  .size __memloom_emulate, . - __memloom_emulate

/* Called with t0 as the link, and with the trapped code's t0 in the first of 16 bytes pushed. */
  .globl __memloom_filter_trap
  .type __memloom_filter_trap,@function
__memloom_filter_trap:
  STORE t1, WORD(sp)
  csrr t1, mcause
  bltz t1, .Lpass_on
  /* An interrupt controller may keep more in the upper bits. */
  andi t1, t1, 0x7ff
  addi t1, t1, -ILLEGAL_INSTRUCTION
  bnez t1, .Lpass_on

  LOAD t1, WORD(sp)
  addi sp, sp, -FRAME
  .irp n, 0,1,3,4,FROM_X6
  STORE x\n, WORD * \n(sp)
  .endr
  LOAD t1, FRAME(sp)
  STORE t1, 5 * WORD(sp)
  addi t1, sp, FRAME + 16
  STORE t1, 2 * WORD(sp)
  mv s0, t0
  mv a0, sp
  call __memloom_emulate_trap
  mv t0, s0
  mv t1, a0
  .irp n, 1,4,FROM_X6
  .if \n != 6
  LOAD x\n, WORD * \n(sp)
  .endif
  .endr
  beqz t1, 1f
  LOAD t0, 5 * WORD(sp)
  LOAD t1, 6 * WORD(sp)
  LOAD gp, 3 * WORD(sp)
  LOAD sp, 2 * WORD(sp)
  mret
1:
  addi sp, sp, FRAME

.Lpass_on:
  addi sp, sp, -16
  STORE ra, 0(sp)
  STORE t0, WORD(sp)
  jal __memloom_keep_trap_state
  LOAD ra, 0(sp)
  LOAD t0, WORD(sp)
  addi sp, sp, 16
  LOAD t1, WORD(sp)
  jr t0
  .size __memloom_filter_trap, . - __memloom_filter_trap

/* Emulating an instruction inside a trap handler overwrites what the hardware told that handler.
   These two keep a copy, and bring it back. They change only t0 and t1. */
  .macro each_trap_register action
  \action mepc, 0
  \action mcause, 1
  \action mtval, 2
  .endm

  .macro keep register, index
  csrr t1, \register
  STORE t1, WORD * \index(t0)
  .endm

  .macro restore register, index
  LOAD t1, WORD * \index(t0)
  csrw \register, t1
  .endm

#define PREVIOUS_MODE_AND_MASK 0x1880

  .globl __memloom_keep_trap_state
  .type __memloom_keep_trap_state,@function
__memloom_keep_trap_state:
  lla t0, __memloom_trap_state
  each_trap_register keep
  keep mstatus, 3
  STORE zero, 4 * WORD(t0)
  ret
  .size __memloom_keep_trap_state, . - __memloom_keep_trap_state

  .globl __memloom_restore_trap_state
  .type __memloom_restore_trap_state,@function
__memloom_restore_trap_state:
  lla t0, __memloom_trap_state
  LOAD t1, 4 * WORD(t0)
  beqz t1, 1f
  each_trap_register restore
  STORE zero, 4 * WORD(t0)
  LOAD t1, 3 * WORD(t0)
  li t0, PREVIOUS_MODE_AND_MASK
  csrc mstatus, t0
  and t1, t1, t0
  csrs mstatus, t1
1:
  ret
  .size __memloom_restore_trap_state, . - __memloom_restore_trap_state

/* Takes over the trap vector, unless it has a mode that sends interrupts elsewhere. It too changes
   only t0 and t1. */
  .globl __memloom_install_trap_handler
  .type __memloom_install_trap_handler,@function
__memloom_install_trap_handler:
  LOAD t0, __memloom_has_trap_handler
  bnez t0, 1f
  STORE ra, __memloom_has_trap_handler, t0
  csrr t1, mtvec
  lla t0, __memloom_emulate
  beq t0, t1, 1f
  STORE t1, __memloom_earlier_trap_handler, t0
  andi t1, t1, 3
  bnez t1, 1f
  lla t0, __memloom_emulate
  csrw mtvec, t0
1:
  ret
  .size __memloom_install_trap_handler, . - __memloom_install_trap_handler

  .section .init_array.00000,"aw",@init_array
  .balign WORD
  .dc.a __memloom_install_trap_handler

  .macro words name, count
  .section .bss.\name,"aw",@nobits
  .balign WORD
  .globl \name
  .type \name,@object
\name:
  .zero WORD * \count
  .size \name, WORD * \count
  .endm

  words __memloom_trap_state, 5
  words __memloom_earlier_trap_handler, 1
  words __memloom_has_trap_handler, 1
