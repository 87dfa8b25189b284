#include <memloom.h>

uint16_t counter = 4;

__attribute__((noinline)) void bump(uint16_t *at) { __builtin_ml_sladdi(at, 3); }

int main(void) {
  bump(&counter);
  return counter;
}
