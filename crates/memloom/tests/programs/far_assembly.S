// As far_branches.c, for the rewriter.
//! build: --policy=duplicate -DSTEPS=300 {|--layout=interleaved}
//! build: -DSTEPS=5000 --policy=machine_hooks/model.c --hook-level=machine
//! build: --policy=complement -march=rv32i -DSTEPS=30000 {|-mno-relax}
  .globl main
  .type main,@function
main:
  la a1, counter
  li a2, 3
1:
  addi a3, a2, -2
  beqz a3, 2f
  .rept STEPS
  lw a0, 0(a1)
  addi a0, a0, 1
  sw a0, 0(a1)
  .endr
2:
  addi a2, a2, -1
  bnez a2, 1b
  lw a0, 0(a1)
  li a1, 2 * STEPS
  sub a0, a0, a1
  snez a0, a0
  ret
  .size main, . - main

  .data
  .balign 4
counter: .word 0
