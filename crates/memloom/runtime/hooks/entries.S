/* For hooks at the machine level: their memory, and the ways into them. The driver defines
   STACK_BYTES and perhaps IS_ENCODED, and appends a line `hook WATCHER, KIND` for each. */
#define WORD (__riscv_xlen / 8)
#if __riscv_xlen == 64
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif
#ifdef __riscv_e
#define CHANGED ra,t0,t2,a0,a1,a2,a3,a4,a5
#else
#define CHANGED ra,t0,t2,a0,a1,a2,a3,a4,a5,a6,a7,t3,t4,t5,t6
#endif

/* A calling convention keeps the other floating-point registers only as wide as it passes them. */
#if __riscv_flen == 64 && !defined __riscv_float_abi_double || defined __riscv_float_abi_soft
#define CHANGED_FLOATS 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#else
#define CHANGED_FLOATS 0,1,2,3,4,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31
#endif
#if __riscv_flen == 64
#define LOAD_FLOAT fld
#define STORE_FLOAT fsd
#else
#define LOAD_FLOAT flw
#define STORE_FLOAT fsw
#endif

/* In the mailbox. */
#define PROGRAM_STACK 48
/* In the frame, behind the registers. */
#define FLOAT_STATE (15 * WORD)
#define BORROWED (16 * WORD)
#define FLOATS (20 * WORD)
#ifdef __riscv_flen
#define FRAME (FLOATS + 32 * 8)
#else
#define FRAME FLOATS
#endif
/* In the spill area: the interrupt state, and at most three registers. */
#define SPILL __memloom_spill + 128
#define FLOAT_UNIT_IS_ON 0x6000

  .macro room name, bytes
  .globl \name
  .type \name,@object
\name:
  .zero \bytes
  .size \name, \bytes
  .endm

  .section .bss.__memloom_mailbox,"aw",@nobits
  .balign 16
  room __memloom_mailbox, 8
  room __memloom_hook_address, 8
  room __memloom_hook_value, 8
  room __memloom_hook_site, 8
  .zero 32

  .section .bss.__memloom_hook_stack,"aw",@nobits
  .balign 16
  room __memloom_hook_stack, STACK_BYTES

#ifndef IS_ENCODED
  .section .bss.__memloom_spill,"aw",@nobits
  .balign 16
  room __memloom_spill, 192

  .globl __memloom_distance
  .set __memloom_distance, 0

/* Memory may hold anything at reset, so hooks must be turned off before the first access. */
  .section .text.__memloom_boot,"ax",@progbits
  .globl __memloom_boot
  .type __memloom_boot,@function
__memloom_boot:
  sw zero, __memloom_mailbox, t1
  jr t0
  .size __memloom_boot, . - __memloom_boot
#endif

  .macro each_register op
  .set .Lslot, 0
  .irp register, CHANGED
  \op \register, .Lslot(sp)
  .set .Lslot, .Lslot + WORD
  .endr
  .endm

  .macro each_float op
  .irp n, CHANGED_FLOATS
  \op f\n, FLOATS + 8 * \n(sp)
  .endr
  .endm

/* The probes in code that the hook calls may borrow registers too, so those are set aside. Nothing
   writes the bottom of the stack, unless it has run out. */
  .macro entry name
  .section .text.__memloom_hook_entry_\name,"ax",@progbits
  .globl __memloom_hook_entry_\name
  .type __memloom_hook_entry_\name,@function
__memloom_hook_entry_\name:
  lla t1, __memloom_mailbox
  sw zero, 0(t1)
  STORE sp, PROGRAM_STACK(t1)
  lla sp, __memloom_hook_stack + STACK_BYTES - FRAME
  each_register STORE
  lla a0, SPILL
  .irp n, 0,1,2,3
  LOAD a1, \n * WORD(a0)
  STORE a1, BORROWED + \n * WORD(sp)
  .endr
#ifdef __riscv_flen
  li a0, -1
  csrr a1, mstatus
  li a2, FLOAT_UNIT_IS_ON
  and a1, a1, a2
  beqz a1, 1f
  each_float STORE_FLOAT
  frcsr a0
  fscsr zero
1:
  STORE a0, FLOAT_STATE(sp)
#endif

  call __memloom_hook_called_\name

  lla a0, __memloom_hook_stack
  .irp n, 0,1,2,3
  LOAD a1, \n * WORD(a0)
  bnez a1, 3f
  .endr
#ifdef __riscv_flen
  LOAD a0, FLOAT_STATE(sp)
  bltz a0, 2f
  fscsr a0
  each_float LOAD_FLOAT
2:
#endif
  lla a0, SPILL
  .irp n, 0,1,2,3
  LOAD a1, BORROWED + \n * WORD(sp)
  STORE a1, \n * WORD(a0)
  .endr
  each_register LOAD
  lla t1, __memloom_mailbox
  LOAD sp, PROGRAM_STACK(t1)
  sw t1, 0(t1)
  jr t0
3:
  tail __memloom_hook_overflow
  .size __memloom_hook_entry_\name, . - __memloom_hook_entry_\name
  .endm

  .macro hook watcher, kind
  .irp size, 1,2,4,8
  entry \watcher\()_\kind\()_\size
  .endr
  .endm

