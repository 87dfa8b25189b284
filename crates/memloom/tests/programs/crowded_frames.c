// Frames beyond an offset's reach while every register is taken, and prologues that only some paths run.
//! build: {-O2|-O0 -g|-Os -msave-restore -g} --policy=duplicate
//! build: -O2 {--policy=policies/address.c|-march=rv32emac --policy=duplicate|-g --policy=duplicate --layout=interleaved}
//! build: $SHARED
#include "parts/test.h"

unsigned numbers[40];

NOINLINE void fill(unsigned *at, unsigned count) {
  while (count--)
    at[count] = 7 * count;
}

#define CROWDED(name, size)                                                                        \
  NOINLINE unsigned name(unsigned rounds) {                                                        \
    if (rounds == 0)                                                                               \
      return numbers[1];                                                                           \
    unsigned last = 1, fixed[1100], other[size];                                                   \
    fill(fixed, 1100), fill(other, 1200);                                                          \
    FORTY(LOAD)                                                                                    \
    while (rounds--) {                                                                             \
      FORTY(STIR)                                                                                  \
    }                                                                                              \
    return last + digest(fixed, sizeof fixed);                                                     \
  }
#define LOAD(n) unsigned v##n = numbers[n] + n;
#define STIR(n) fixed[27 * n] ^= last = v##n += last ^ other[1199 - 29 * n] ^ v##n >> 3;
CROWDED(of_fixed_size, 1200)
CROWDED(of_varying_size, OPAQUE(1200))

/* The paths that make no call save no register. */
NOINLINE unsigned shrink_wrapped(unsigned *at, unsigned depth) {
  if (!at)
    return 0;
  if (depth == 0)
    return at[0]++ + at[1];
  return shrink_wrapped(at + 1, depth - 1) * at[2] + shrink_wrapped(NULL, depth);
}

int main(void) {
  fill(numbers, 40);
  for (unsigned count = 0; count < 3; count++)
    SHOW(of_fixed_size(count)), SHOW(of_varying_size(count)), SHOW(shrink_wrapped(numbers, count));
}
