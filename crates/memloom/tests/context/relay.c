/* Under unchanged.c. */
#include "check.h"

static volatile int cells[4];
static uintptr_t received(void) { return ml_context(); }

APART uintptr_t relay(uintptr_t (*function)(void)) {
  __asm__ volatile("lw t1, 0(%0); sw t1, 4(%0)" : : "r"(cells) : "t1", "memory");
  return function() + 1;
}

int main(void) {
  uintptr_t (*volatile function)(void) = received;
  EQUAL(relay(function), 778);
  puts("done");
}
