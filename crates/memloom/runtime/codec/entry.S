/* The ways into the runtime, and out of it to the host and to the program's fault handler. */
#define MIE 8
#define FRAME_PC (32 * 4)

  .macro function name
  .section .text.\name,"ax",@progbits
  .globl \name
  .type \name,@function
\name:
  .endm

  .macro end name
  .size \name, . - \name
  .endm

  .macro room name, bytes, alignment
  .section .data.\name,"aw",@progbits
  .balign \alignment
  .globl \name
  .type \name,@object
\name:
  .zero \bytes
  .size \name, \bytes
  .endm

  room __memloom_spill, 128, 128
  room __memloom_stack, 1024, 16
  .globl __memloom_stack_top
__memloom_stack_top:

/* The first code to run. The program's entry still gets the board's a0 and a1. */
  function __memloom_reset
  mv s0, a0
  mv s1, a1
  lui gp, %hi(__memloom_distance)
  la sp, __memloom_stack_top
  la a0, __memloom_fill_start
  la a1, __memloom_protected_end
  call __memloom_fill
  mv a0, s0
  mv a1, s1
  tail __memloom_program_entry
  end __memloom_reset

/* Only the link register is free here, and gp can be made again. So gp takes the interrupt state,
   leaves it in the lowest bit of the link, which a jump ignores, and then points to the frame. */
  .irp n, 1,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  function __memloom_perform_x\n
  csrrci gp, mstatus, MIE
  andi gp, gp, MIE
  snez gp, gp
  or x\n, x\n, gp
  la gp, __memloom_frame
  sw x\n, FRAME_PC(gp)
  sw ra, 4(gp)
  jal __memloom_perform_saving
  lw ra, 4(gp)
  lw x\n, FRAME_PC(gp)
  andi gp, x\n, 1
  beqz gp, 1f
  lui gp, %hi(__memloom_distance)
  csrsi mstatus, MIE
1:
  lui gp, %hi(__memloom_distance)
  jr x\n
  end __memloom_perform_x\n
  .endr

  .macro each_register op
  .irp n, 2,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  \op x\n, 4 * \n(gp)
  .endr
  .endm

  function __memloom_perform_saving
  each_register sw
  mv s0, ra
  mv s1, gp
  lui gp, %hi(__memloom_distance)
  sw gp, 12(s1)
  la sp, __memloom_stack_top
  call __memloom_perform
  mv ra, s0
  mv gp, s1
  each_register lw
  ret
  end __memloom_perform_saving

  function __memloom_run_handler
  mv s0, a0
  mv s1, a1
  la sp, __memloom_handler_stack_top
  lui t0, %hi(ml_on_fault)
  jalr %lo(ml_on_fault)(t0)
  la sp, __memloom_stack_top
  mv a0, s0
  mv a1, s1
  tail __memloom_report
  end __memloom_run_handler
  .weak ml_on_fault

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
