/* The ways into the runtime, and out of it to the host and to the program's fault handler. */
#define MIE 8
#define WORD (__riscv_xlen / 8)
#define FRAME_PC (32 * WORD)
#if __riscv_xlen == 64
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif
#ifdef __riscv_e
#define FROM_X5 5,6,7,8,9,10,11,12,13,14,15
#else
#define FROM_X5 5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#endif

  .macro function name
  .section .text.\name,"ax",@progbits
  .globl \name
  .type \name,@function
\name:
  .endm

  .macro end name
  .size \name, . - \name
  .endm

  .macro room name, bytes
  .balign 16
  .globl \name
  .type \name,@object
\name:
  .zero \bytes
  .size \name, \bytes
  .endm

  .data
  room __memloom_stack, 256 * WORD
  .globl __memloom_stack_top
__memloom_stack_top:
  room __memloom_spill, 192
  room __memloom_transfer, 8

  .weak ml_on_fault, __memloom_program_entry
  .globl __memloom_handler
__memloom_handler:
  .dc.a ml_on_fault
  .weak __memloom_routines_start, __memloom_routines_end
  .globl __memloom_routines
__memloom_routines:
  .dc.a __memloom_routines_start, __memloom_routines_end
.Lprogram_entry:
  .dc.a __memloom_program_entry

/* The first code to run, under memloom's own linker scripts. */
  function __memloom_reset
  /* Turns on any floating-point unit. Start-up code for a soft-float ABI does not. */
  li t0, 1 << 13
  csrs mstatus, t0
  call t0, __memloom_boot
  LOAD t0, .Lprogram_entry
  jr t0
  end __memloom_reset

/* The board's arguments in a0 to a2 stay for the program's entry. */
  function __memloom_boot
  lui gp, %hi(__memloom_distance)
  lla a3, __memloom_plain_source
  lla a4, __memloom_plain_start
  lla a5, __memloom_plain_end
  bne a3, a4, 2f
  j 3f
1:
  LOAD t1, 0(a3)
  STORE t1, 0(a4)
  addi a3, a3, WORD
  addi a4, a4, WORD
2:
  bltu a4, a5, 1b
3:
  lla sp, __memloom_stack_top - 4 * WORD
  STORE t0, 0(sp)
  STORE a0, WORD(sp)
  STORE a1, 2 * WORD(sp)
  STORE a2, 3 * WORD(sp)
  lla a0, __memloom_fill_start
  lla a1, __memloom_protected_end
  call __memloom_fill
  LOAD t0, 0(sp)
  LOAD a0, WORD(sp)
  LOAD a1, 2 * WORD(sp)
  LOAD a2, 3 * WORD(sp)
  jr t0
  end __memloom_boot

/* Only the link register is free here, and gp can be made again. So gp takes the interrupt state,
   leaves it in the lowest bit of the link, which a jump ignores, and then points to the frame. */
  .irp n, 1,FROM_X5
  function __memloom_perform_x\n
  csrrci gp, mstatus, MIE
  andi gp, gp, MIE
  snez gp, gp
  add x\n, x\n, gp
  lla gp, __memloom_frame
  STORE x\n, FRAME_PC(gp)
  STORE ra, WORD(gp)
  jal __memloom_perform_saving
  LOAD ra, WORD(gp)
  LOAD x\n, FRAME_PC(gp)
  andi gp, x\n, 1
  beqz gp, 1f
  lui gp, %hi(__memloom_distance)
  csrsi mstatus, MIE
1:
  lui gp, %hi(__memloom_distance)
  jr x\n
  end __memloom_perform_x\n
  .endr

/* Based on sp, for the compressed forms. */
  .macro each_register op
  mv sp, gp
  .irp n, 4,FROM_X5
  \op x\n, WORD * \n(sp)
  .endr
  .endm

  function __memloom_perform_saving
  STORE sp, 2 * WORD(gp)
  each_register STORE
  mv s0, ra
  mv s1, gp
  lui gp, %hi(__memloom_distance)
  STORE gp, 3 * WORD(sp)
  lla sp, __memloom_stack_top
  call __memloom_perform
  mv ra, s0
  mv gp, s1
  each_register LOAD
  LOAD sp, 2 * WORD(sp)
  ret
  end __memloom_perform_saving

/* Each row of a table is the access for one register, in four bytes, and a return. They are here on
   every variant, since a program can use floating point while its libraries do not. */
  .macro float_rows op
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  .option push
  .option arch, +d
  .option norvc
  \op f\n, 0(a1)
  .option pop
  ret
  .endr
  .endm

  .macro float_function name, single, double
  function \name
  andi a2, a2, 8
  slli a2, a2, 2
  add a0, a0, a2
  slli a0, a0, 2
#ifdef __riscv_zca
  srli a2, a0, 1
  add a0, a0, a2
#else
  add a0, a0, a0
#endif
  lla a2, 1f
  add a0, a0, a2
  jr a0
1:
  float_rows \single
  float_rows \double
  end \name
  .endm

  float_function __memloom_read_float, fsw, fsd
  float_function __memloom_write_float, flw, fld

  function __memloom_run_handler
  mv s0, a0
  mv s1, a1
  mv sp, a2
  LOAD t1, __memloom_handler
  jalr t1
  lla sp, __memloom_stack_top
  mv a0, s0
  mv a1, s1
  tail __memloom_report
  end __memloom_run_handler

/* The host recognises the three instructions only uncompressed and within one page. */
  .section .text.__memloom_host,"ax",@progbits
  .balign 16
  .option push
  .option norvc
  function __memloom_host
  slli zero, zero, 31
  ebreak
  srai zero, zero, 7
  ret
  end __memloom_host
  .option pop
