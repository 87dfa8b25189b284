/* Accesses that leave the straight code: for a range check, a stub or the runtime. */
#include <string.h>

int counter;
volatile int device;
char text[8];

static int peek(volatile int *place) {
  int value = *place;
  return value;
}

int main(void) {
  volatile int local = 1;
  __atomic_fetch_add(&counter, 2, __ATOMIC_SEQ_CST);
  local += peek(&device);
  local += peek(&counter);
  strcpy(text, "abc");
  text[3] = (char)local;
  return text[3] - 3;
}
