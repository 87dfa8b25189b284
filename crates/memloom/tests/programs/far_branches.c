// Branches that reach in the plain build, and no longer once the accesses between them have grown.
// The last function grows beyond the 1 MiB of a jump.
//! build: -O0 -march=rv32i --policy=complement
//! build: -O1 -DSMALL {--policy=duplicate|-mno-relax --policy=policies/scrambled.c}
#include "parts/test.h"

#define X4(code) code code code code
#define X16(code) X4(X4(code))
#define X256(code) X16(X16(code))
#define STEP { at[0] += at[1]; at[1] ^= at[0] >> 3; }
#define BARRIER __asm__ volatile("" : : : "memory");
#define LOOP(name, body) \
  NOINLINE unsigned name(unsigned *at, int rounds) { \
    for (int round = 0; round < rounds; round++) \
      if (round != 1) { body } \
    return at[0]; \
  }

LOOP(beyond_256_bytes, X16(STEP BARRIER))
LOOP(beyond_4_kib, X16(X4(STEP BARRIER STEP BARRIER)))
#ifdef SMALL
LOOP(longest, X256(STEP BARRIER))
#else
LOOP(longest, X256(X16(STEP)) X256(STEP))
#endif

int main(void) {
  unsigned state[] = {1, 2};
  SHOW(beyond_256_bytes(state, OPAQUE(3)));
  SHOW(beyond_4_kib(state, OPAQUE(3)));
  OPAQUE(longest(state, OPAQUE(3)));
#ifdef SMALL
  enum { STEPS = 256 };
#else
  enum { STEPS = 17 * 256 };
#endif
  unsigned at[] = {1, 2};
  for (int step = 0; step < 2 * (16 + 128 + STEPS); step++)
    STEP
  CHECK(memcmp(at, state, sizeof at) == 0);
}
