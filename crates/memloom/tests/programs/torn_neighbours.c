// An interrupt can come between the two stores of a byte. No routine may take that for a fault
// unless the byte is one of those that it was given.
//! build: -O2 -fno-builtin --policy=duplicate {|--weave=shared}
#include "parts/test.h"

extern char __memloom_distance[] __attribute__((weak));
static _Alignas(4) char text[40], copy[40];

/* A volatile access to a second cell is a raw one. */
static void tear(char *byte) {
  if (__memloom_distance)
    *(volatile char *)((uintptr_t)byte + (uintptr_t)__memloom_distance) ^= 1;
}

int main(void) {
  for (size_t start = 1; start < 5; start++)
    for (size_t length = 0; length < 24; length++) {
      char *own = text + start;
      memset(text, 'a', sizeof text);
      own[length] = 0;
      tear(own - 1), tear(own + length + 1);
      CHECK(strlen(own) == length);
      for (char *to = copy; to < copy + 4; to++)
        CHECK(memcmp(memcpy(to, own, length + 1), own, length + 1) == 0 && strcmp(to, own) == 0);
    }
}
