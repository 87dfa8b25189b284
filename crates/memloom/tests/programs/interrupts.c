// A timer interrupts between any two instructions. Nothing is torn, and no update is lost.
//! build: -O2 $CODECS -march=rv32imac
//! build: {-O0|-Oz} --policy=duplicate
//! build: $HOOKED
#include "parts/test.h"
#include <stdatomic.h>

#define TIME (*(volatile uint64_t *)0x200bff8)
#define COMPARE (*(volatile uint64_t *)0x2004000)
enum { TIMER = 0x80, ENABLED = 8, TICKS = 1500 };

volatile unsigned ticks;
atomic_uint total;
_Atomic unsigned short short_total;
struct {
  int ordinary;
  volatile unsigned mirror, from_main;
  /* Neighbours in one word, each with its own writer. */
  unsigned char of_main, of_handler;
  volatile unsigned char volatile_of_main, volatile_of_handler;
} shared;

__attribute__((interrupt("machine"), aligned(4))) static void on_timer(void) {
  CHECK(shared.from_main % 0x10001 == 0);
  shared.mirror = ++ticks * 0x10001;
  shared.of_handler++, shared.volatile_of_handler++;
  total++, short_total++;
  /* Now and then a long pause, so that main gets on even under a slow codec. */
  COMPARE = TIME + 2 + ticks % 23 + (ticks % 16 ? 0 : 300);
  if (ticks == TICKS)
    __asm__ volatile("csrc mie, %0" : : "r"(TIMER));
  for (unsigned delay = ticks % 7; delay; delay--)
    __asm__ volatile("nop");
}

int main(void) {
  COMPARE = TIME + 2;
  __asm__ volatile("csrw mtvec, %0\ncsrs mie, %1\ncsrs mstatus, %2"
                   : : "r"(on_timer), "r"(TIMER), "r"(ENABLED) : "memory");
  unsigned rounds = 0;
  for (; ticks < TICKS; rounds++) {
    CHECK(shared.mirror % 0x10001 == 0);
    shared.from_main = (rounds & 0xffff) * 0x10001;
    OPAQUE(&shared)->of_main++, shared.volatile_of_main++;
    short_total++, total++;
    unsigned seen = total;
    while (!atomic_compare_exchange_weak(&total, &seen, seen + 1)) {}
  }
  __asm__ volatile("" : : : "memory");
  CHECK(rounds > 10);
  CHECK(total == 2 * rounds + TICKS && short_total == (unsigned short)(rounds + TICKS));
  CHECK(shared.of_main == rounds % 256 && shared.volatile_of_main == rounds % 256);
  CHECK(shared.of_handler == TICKS % 256 && shared.volatile_of_handler == TICKS % 256);
}
