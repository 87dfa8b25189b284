/* A timer interrupts the recorder. Both `count` functions store consecutive numbers. */
#include <stdint.h>
#include <stdio.h>

#define TIME (*(volatile uint64_t *)0x200bff8)
#define COMPARE (*(volatile uint64_t *)0x2004000)
enum { TIMER = 0x80, ENABLED = 8, TICKS = 200 };

volatile unsigned ticks, cell;

static void count(unsigned number) { cell = number; }
static void count_in_handler(unsigned number) { cell = number; }

__attribute__((interrupt("machine"), aligned(4))) static void on_timer(void) {
  count_in_handler(ticks++);
  COMPARE = TIME + 300 + ticks % 23;
  if (ticks == TICKS)
    __asm__ volatile("csrc mie, %0" : : "r"(TIMER));
}

int main(void) {
  COMPARE = TIME + 2;
  __asm__ volatile("csrw mtvec, %0\ncsrs mie, %1\ncsrs mstatus, %2"
                   : : "r"(on_timer), "r"(TIMER), "r"(ENABLED) : "memory");
  unsigned next = 0;
  while (ticks < TICKS)
    count(next++);
  printf("%u", next);
}
