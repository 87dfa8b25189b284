/* Code generation turns the copy into a call of the program's own function. */
#include "model.h"

__attribute__((noinline)) static void put(volatile char *to, const char *from) { *to = *from; }

__attribute__((noinline, used)) void *memcpy(void *to, const void *from, size_t size) {
  while (size--)
    put((char *)to + size, (const char *)from + size);
  return to;
}

typedef struct { char bytes[500]; } big;

int main(void) {
  for (int index = 500; index < 1000; index++)
    AT(volatile char, index) = index;
  EXPECT("w500+500");
  AT(big, 0) = AT(big, 500), EXPECT("r500+500 w0+500");
  memcpy(arena, arena + 600, OPAQUE(9)), EXPECT("r600+9 w0+9");
}
