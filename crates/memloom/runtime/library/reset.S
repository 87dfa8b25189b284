/* The board starts at the first byte of the image, wherever the program's entry is. */
  .section .text.__memloom_reset,"ax",@progbits
  .globl __memloom_reset
  .type __memloom_reset,@function
__memloom_reset:
  tail __memloom_program_entry
  .size __memloom_reset, . - __memloom_reset
