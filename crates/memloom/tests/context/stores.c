#include "check.h"

extern volatile uintptr_t at_store;
volatile int cell;
APART void store(void) { cell = 4242; }

int main(void) {
  store(); EQUAL(at_store, NEXT(0));
  puts("done");
}
