// Loops that are unrolled, for every number of rounds that is left over.
//! build: {-O2 -g|-O2 -flto|-O2 -g -march=rv64imafdc} --policy=duplicate
#include "parts/test.h"

NOINLINE int counted(const short *a, const short *b, int count) {
  int sum = 0;
  for (int at = 0; at < count; at++)
    sum += a[at] * b[at];
  return sum;
}

NOINLINE void backwards(short *a, int count) {
  while (count-- > 0)
    a[count + 1] += a[count];
}

NOINLINE int two_exits(const short *a, const short *b) {
  const short *start = a;
  while (*a && *a == *b)
    a++, b++;
  return a - start;
}

int main(void) {
  for (int count = 0; count < 11; count++) {
    short a[12] = {0}, b[12];
    for (int at = 0; at < count; at++)
      a[at] = at + 3;
    memcpy(b, a, sizeof b);
    SHOW(two_exits(a, b)), backwards(b, count), SHOW(counted(a, b, count)), SHOW(two_exits(a, b));
  }
}
