// A handler reads nothing that its source does not: neither a word that the optimiser would load
// early, nor the bytes behind a string. Main is always in the middle of writing both.
//! build: -O2 --policy={duplicate|complement} --layout={split|interleaved}
#include "parts/test.h"
#include <stdatomic.h>

#define TIME (*(volatile uint64_t *)0x200bff8)
#define COMPARE (*(volatile uint64_t *)0x2004000)
enum { TIMER = 0x80, ENABLED = 8, TICKS = 2000 };

struct { _Alignas(8) char name[3]; unsigned char count; } neighbours = {"ab", 0};
int value;
atomic_int is_ready;
volatile unsigned ticks, seen;

__attribute__((interrupt("machine"), aligned(4))) static void on_timer(void) {
  seen = (atomic_load(&is_ready) && value > 5) + strlen(neighbours.name);
  COMPARE = TIME + 5 + ++ticks % 7;
}

NOINLINE void publish(int next) {
  atomic_store(&is_ready, 0);
  atomic_signal_fence(memory_order_seq_cst);
  value = next, neighbours.count++;
  atomic_store(&is_ready, 1);
}

int main(void) {
  COMPARE = TIME + 2;
  __asm__ volatile("csrw mtvec, %0\ncsrs mie, %1\ncsrs mstatus, %2"
                   : : "r"(on_timer), "r"(TIMER), "r"(ENABLED) : "memory");
  for (int round = 0; ticks < TICKS; round++)
    publish(round);
  __asm__ volatile("csrc mstatus, %0" : : "r"(ENABLED));
}
