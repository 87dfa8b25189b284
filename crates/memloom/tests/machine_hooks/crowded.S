/* Hand-written code, in which every register counts as live. */
#if __riscv_xlen == 64
#define LOAD ld
#else
#define LOAD lw
#endif
  .globl crowded
crowded:
  mv t0, a1
  mv t1, a0
  sw t1, 8(t0)
  sw t0, 12(t0)
  lbu zero, 1(t1)
  LOAD t1, 0(t1)
  LOAD a0, 0(a0)
  li a2, 3
  amoadd.w a2, a2, (t0)
  amoswap.w zero, t1, (a1)
  ret
