// Each function is given an address that it was not built for, twice.
#include <stdint.h>

int victim = 1;
volatile int plain[1];
__attribute__((noinline)) int peek(int *at) { return *at; }
// The compiler may take any index to stay within the plain array.
__attribute__((noinline)) void overrun(intptr_t index) { plain[index] = 1; }

int main(int count, char **arguments) {
  int *volatile unprotected = (int *)0x84000000, *volatile protected = &victim;
  for (int round = 0; round <= count; round++) {
    count += peek(unprotected);
    overrun(((intptr_t)protected - (intptr_t)plain) / 4);
  }
}
