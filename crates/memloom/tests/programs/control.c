// Code addresses and constants that lie in memory, and code that the outliner shares.
//! build: $SWEEP
//! build: -O2 -flto -ffat-lto-objects --policy=duplicate
//! build: $TARGETS
//! build: -O2 -g --policy=duplicate => jump-table constant-pool
//! build: -Oz --policy={duplicate|policies/address.c} => outlined
//! build: $HOOKED
//! status: 42
#include "parts/test.h"

int cells[16];

NOINLINE int choose(int key, int value) {
  switch (key) {
  case 0: return value + cells[1];
  case 1: return cells[2] = value * 3;
  case 2: return value ^ 0x55;
  case 3: cells[3]++; // falls through
  case 4: return value - cells[3];
  case 5: return value << 3;
  case 7: return cells[value & 15];
  case 8: return value / 7;
  default: return -value;
  }
}

NOINLINE int interpret(const char *code) {
  static void *const absolute[] = {&&add, &&store, &&end};
  static const int relative[] = {0, &&store - &&add, &&end - &&add};
  goto *absolute[+*code++];
add:
  cells[0] += *code++;
  goto *(&&add + relative[+*code++]);
store:
  cells[+*code++] = cells[0];
  goto *absolute[+*code++];
end:
  return cells[0];
}

NOINLINE unsigned lowest_bit(unsigned value) { return __builtin_ctz(value); }

#define SIMILAR(n) \
  NOINLINE int similar##n(int *to, short *from, int value) { \
    to[1] = from[0], to[3] = from[2] + value, to[5] = from[1], to[7] = from[3] ^ value; \
    return OPAQUE(value) + 0##n; \
  }
EIGHT(SIMILAR, 0)

/* Without optimisation, code follows the trap and joins the other path. */
NOINLINE int behind_a_trap(int *at) {
  if (*at < 0)
    __builtin_trap();
  while (++*at % 4) {}
  return *at;
}

int main(void) {
  SHOW(behind_a_trap(&(int){5}));
  for (int key = -1; key < 10; key++)
    SHOW(choose(key, 1000 + key));
  SHOW(interpret(OPAQUE(&"\0\5\1\4\0\7\0\1\1\6\2"[0])));
  SHOW(lowest_bit(OPAQUE(0x500)));
  short from[] = {-1, 2, -3, 4};
#define CALL(n) SHOW(OPAQUE(&similar##n)(cells + n, from, n));
  EIGHT(CALL, 0)
  SHOW(digest(cells, sizeof cells));
  printf("%.9g\n", OPAQUE(3) * 1.0123456789 / 7);
  return 42;
}
