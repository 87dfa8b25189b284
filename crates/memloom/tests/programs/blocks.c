// The routines that go by words give what picolibc's give, for every alignment and overlap.
//! build: -O2 -fno-builtin {--policy=duplicate|-march=rv64imafdc -g --policy=duplicate|--policy=policies/address.c}
#include "parts/test.h"

enum { WORD = sizeof(long), LONGEST = 9 * WORD };
static _Alignas(WORD) unsigned char one[LONGEST + 3 * WORD], other[sizeof one];

static void refill(void) {
  for (size_t at = 0; at < sizeof one; at++)
    one[at] = 37 * at + 1, other[at] = 0;
}

int main(void) {
  uint32_t copies = 0, moves = 0, orders = 0, lengths = 0;
  for (size_t length = 0; length <= LONGEST; length++)
    for (int from = 0; from < WORD; from++) {
      for (int to = 0; to < WORD + 2; to++) {
        refill();
        CHECK(memcpy(other + to, one + from, length) == other + to);
        copies = 31 * copies + digest(other, sizeof other);
        /* The last round changes a byte just outside. */
        for (size_t at = length % 3; at <= length; at += 3) {
          other[to + at] ^= 0x80;
          int order = memcmp(one + from, other + to, length);
          orders = 31 * orders + (order > 0) + 2 * (order < 0);
          other[to + at] ^= 0x80;
        }
        CHECK(memmove(one + to, one + from, length) == one + to);
        moves = 31 * moves + digest(one, sizeof one);
      }
      refill();
      one[from + length] = 0;
      lengths = 31 * lengths + strlen((char *)one + from);
    }
  SHOW(copies), SHOW(moves), SHOW(orders), SHOW(lengths);
}
