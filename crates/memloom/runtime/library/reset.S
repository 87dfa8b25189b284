/* The board starts at the first byte of the image, wherever the program's entry is. */
  .section .text.__memloom_reset,"ax",@progbits
  .globl __memloom_reset
  .type __memloom_reset,@function
__memloom_reset:
  /* Turns on any floating-point unit. Start-up code for a soft-float ABI does not. */
  li t0, 1 << 13
  csrs mstatus, t0
  tail __memloom_program_entry
  .size __memloom_reset, . - __memloom_reset
