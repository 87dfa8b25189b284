  .macro function name
  .section .text.\name,"ax",@progbits
  .globl \name
  .type \name,@function
\name:
  .endm

  .macro end name
  .size \name, . - \name
  .endm

/* With `n` set to each register but zero, sp, gp and tp. */
#define EACH_REGISTER .irp n, 1,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
