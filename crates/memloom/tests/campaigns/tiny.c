// Short enough for brute force, with constants, variables of each width, the stack and plain memory.
#include <stdint.h>

static const uint8_t weights[4] = {3, 1, 4, 1};
uint16_t halves[2] = {500, 600};
int total = 7, unused;
volatile uint8_t plain = 2;

#define OPAQUE(pointer) ({ __auto_type copy = (pointer); __asm__("" : "+r"(copy) : : "memory"); copy; })

__attribute__((noinline)) static void add(int index) {
  OPAQUE(halves)[index] += OPAQUE(weights)[index] + OPAQUE(weights)[0];
  total += OPAQUE(halves)[index] & 0x3f3;
}

#ifdef INTERRUPTED
__attribute__((interrupt("machine"), aligned(4))) static void on_timer(void) {
  total += 64;
  __asm__ volatile("csrw mie, zero" : : : "memory");
}
#endif

int main(void) {
#ifdef INTERRUPTED
  *(volatile uint32_t *)0x2004000 = *(volatile uint32_t *)0x200bff8 + 1;
  __asm__ volatile("csrw mtvec, %0\n csrw mie, %1\n csrsi mstatus, 8" : : "r"(on_timer), "r"(0x80) : "memory");
#endif
  for (int index = 0; index < plain; index++)
    add(index & 1);
  unused = total;
#ifdef TIMED
  // A repair shows in the output.
  unsigned long time;
  __asm__ volatile("csrr %0, minstret" : "=r"(time) : : "memory");
  total += time;
#endif
  *(volatile uint8_t *)0x10000000 = (uint8_t)total;
  *(volatile uint32_t *)0x100000 = 0x5555;
}
