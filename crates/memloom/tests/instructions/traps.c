/* Timer interrupts and system calls, with fused instructions in and around their handlers. */
#include <stdint.h>
#include <stdio.h>

#define TIME (*(volatile uint32_t *)0x0200bff8)
#define DEADLINE ((volatile uint32_t *)0x02004000)
#define READ(name) ({ uintptr_t value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })
#define WRITE(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"((uintptr_t)(value)))

unsigned ticks, calls, strangers, sum;

/* It counts by a multiply-add. */
__attribute__((noinline)) void count(unsigned *counter) {
  static volatile unsigned one = 1;
  *counter = *counter * one + one;
}

void on_trap(void) {
  unsigned unused = 0;
  count(&unused);
  if ((intptr_t)READ(mcause) < 0) {
    DEADLINE[0] = TIME + 97;
    count(&ticks);
  } else {
    WRITE(mepc, READ(mepc) + 4);
    count(READ(mcause) == 11 ? &calls : &strangers);
  }
}

#ifdef IN_ASSEMBLY
void handler(void);
#else
__attribute__((interrupt, aligned(4))) void handler(void) { on_trap(); }
#endif

#ifdef VECTORED
__attribute__((naked, aligned(64))) void table(void) { __asm__(".option push\n.option norvc\n.option norelax\n.rept 8\nj handler\n.endr\n.option pop"); }
#endif

int main(void) {
  count(&sum);
#ifdef VECTORED
  WRITE(mtvec, (uintptr_t)table + 1);
#else
  WRITE(mtvec, handler);
#endif
  DEADLINE[0] = TIME + 5, DEADLINE[1] = 0;
  WRITE(mie, 0x80);
  __asm__ volatile("csrsi mstatus, 8");
  for (int round = 0; round < 2000; round++) {
    count(&sum);
    __asm__ volatile("ecall" ::: "memory");
  }
  __asm__ volatile("csrw cycle, zero" ::: "memory");
  int is_enabled = READ(mstatus) >> 3 & 1;
  __asm__ volatile("csrci mstatus, 8" ::: "memory");
  printf("%u %u %u %d %d\n", sum, calls, strangers, ticks > 10, is_enabled);
}
