#include "macros.inc"
  .option arch, +zicsr

  function call_own_conventions
  addi sp, sp, -16
  sw ra, 12(sp)
  .irp r, a1,a2,a3,a4,a5,a6,a7,t3,t4,t5,t6
  li \r, 3
  .endr
  mv t1, a0
  call t0, own_convention
  call keeps_temporaries
  .irp r, a1,a2,a3,a4,a5,a6,a7,t2,t3,t4,t5,t6
  add a0, a0, \r
  .endr
  lw ra, 12(sp)
  addi sp, sp, 16
  ret
  end call_own_conventions

  function data_in_code
  lla a1, 1f
  lw a0, 0(a1)
  lbu a1, 5(a1)
  j 2f
  .balign 4
1:
  .word 0x00052503, 0x1234
2:
  add a0, a0, a1
  ret
  end data_in_code

  function encoded_loads
  .word 0x00452583 /* lw a1, 4(a0) */
  .insn i 0x03, 2, a0, 0(a0)
  add a0, a0, a1
  ret
  end encoded_loads

  function jump_through_table
  lla a2, 3f
  slli a0, a0, 2
  add a2, a2, a0
  lw a2, 0(a2)
  li t0, 100
  jr a2
1:
  lw t1, 0(a1)
  add t0, t0, t1
2:
  lw a0, 4(a1)
  add a0, a0, t0
  ret
  end jump_through_table
  .section .rodata
  .balign 4
3:
  .word 1b, 2b

/* Calls a1 on the stack that *a0 names. */
  function on_other_stack
  mv t0, sp
  lw sp, 0(a0)
  addi sp, sp, -16
  sw t0, 0(sp)
  sw ra, 4(sp)
  jalr a1
  lw ra, 4(sp)
  lw sp, 0(sp)
  ret
  end on_other_stack

  function own_semihosting
  .option push
  .option norvc
  .balign 16
  slli zero, zero, 31
  ebreak
  srai zero, zero, 7
  .option pop
  ret
  end own_semihosting

/* Traps with a value in every register, and returns their sum. */
  function trap_with_all_live
  addi sp, sp, -128
  EACH_REGISTER
  sw x\n, 4 * \n(sp)
  .endr
  lla t0, trap_vector
  csrrw t0, mtvec, t0
  sw t0, 0(sp)
  EACH_REGISTER
  li x\n, \n * \n
  .endr
  ecall
  EACH_REGISTER
  add a0, a0, x\n
  .endr
  sw a0, 40(sp)
  lw t0, 0(sp)
  csrw mtvec, t0
  EACH_REGISTER
  lw x\n, 4 * \n(sp)
  .endr
  addi sp, sp, 128
  ret
  end trap_with_all_live

  .balign 64
  .globl trap_vector
trap_vector:
  addi sp, sp, -128
  EACH_REGISTER
  sw x\n, 4 * \n(sp)
  .endr
  csrr t0, mepc
  addi t0, t0, 4
  csrw mepc, t0
  call on_trap
  EACH_REGISTER
  lw x\n, 4 * \n(sp)
  .endr
  addi sp, sp, 128
  mret
