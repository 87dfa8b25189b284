/* A meaning may compute in floating point, but its instruction changes none of those registers. */
#include <memloom.h>

#ifdef __riscv_flen
#if __riscv_flen == 64
#define WIDTH "d"
#else
#define WIDTH "w"
#endif
#define EACH_FLOAT(operation)                                                                      \
  ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
  operation WIDTH " f\\n, 8 * \\n(%1)\n.endr\n"

/* The call must stay a call: inlined, its computation could move past the barriers. */
#define KEEPING_FLOATS(statement)                                                                  \
  uint64_t floats[32];                                                                             \
  ml_word flags;                                                                                   \
  __asm__ volatile(EACH_FLOAT("fs") "frcsr %0" : "=r"(flags) : "r"(floats) : "memory");            \
  [[clang::noinline]] statement;                                                                   \
  __asm__ volatile(EACH_FLOAT("fl") "fscsr %0" : : "r"(flags), "r"(floats) : "memory")
#else
#define KEEPING_FLOATS(statement) statement
#endif
