// An ordinary store to a fixed address that its function names writes no second cell.
//! build: {-O0|-O2|-O2 -march=rv64imac} --policy=duplicate
#include "parts/test.h"

extern char __memloom_distance[] __attribute__((weak));
static char *volatile distance = __memloom_distance;

int main(int count, char **arguments) {
  uint32_t *fixed = (uint32_t *)0x84000000;
  *fixed = 0x1234;
  __asm__ volatile("" : : : "memory");
  uintptr_t second = 0x84000000 + (distance ? (uintptr_t)distance : 4);
  SHOW(*(volatile uint32_t *)0x84000000 + *(volatile uint32_t *)second);
#if __riscv_xlen == 64
  /* A device whose address, cut to 32 bits, would be protected. */
  if (count > 9)
    *(volatile uint32_t *)0x480100000 = 1;
#endif
  return !arguments[count - 1];
}
