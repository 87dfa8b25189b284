// Accesses of different widths agree, and reading what was never written raises no alarm.
//! build: $SWEEP
//! build: $TARGETS
//! build: -O2 -mno-strict-align --policy={duplicate|policies/keyed.c}
//! build: $HOOKED
//! build: $SHARED => outlined
#include "parts/test.h"

union mixed {
  uint64_t whole;
  uint32_t words[2];
  uint16_t halves[4];
  int16_t signed_halves[4];
  uint8_t bytes[8];
  int8_t signed_bytes[8];
};
struct padded { char first; int second; unsigned low : 3, unwritten : 11; int high : 9; char last; };
struct __attribute__((packed)) packed { char first; uint32_t word; int16_t half; uint64_t whole; };

union mixed initialised = {0x80f17fe200ff8001};
const union mixed constant = {0xfedcba9876543210};
struct packed packed[3];

NOINLINE void read_all(const union mixed *mixed) {
  uint32_t sum = mixed->whole >> 20;
  for (int at = 0; at < 8; at++) {
    sum = sum * 31 + OPAQUE(mixed)->bytes[at] + 3 * OPAQUE(mixed)->signed_bytes[at];
    sum = sum * 31 + OPAQUE(mixed)->halves[at / 2] + 3 * OPAQUE(mixed)->signed_halves[at / 2];
  }
  SHOW(sum);
}

NOINLINE void write_all(union mixed *mixed) {
  OPAQUE(mixed)->words[0] = 0x89abcdef, OPAQUE(mixed)->words[1] = 0;
  for (int at = 0; at < 8; at += 3) {
    mixed->bytes[at] = OPAQUE(0x12345680 + at);
    read_all(mixed);
    mixed->signed_halves[3 - at / 2] = OPAQUE(-at);
    read_all(mixed);
  }
}

NOINLINE int copy_partly_written(struct padded *padded) {
  padded->first = 1, padded->low = 5, padded->high = -7;
  struct padded copy = *OPAQUE(padded);
  OPAQUE(digest(OPAQUE(&copy), sizeof copy));
  return copy.first + copy.low + copy.high;
}

int main(void) {
  union mixed local;
  struct padded padded;
  read_all(&initialised), read_all(&constant);
  write_all(&initialised), write_all(&local), write_all(malloc(sizeof local));
  SHOW(copy_partly_written(&padded));
  SHOW(copy_partly_written(malloc(sizeof padded)));
  char *untouched = OPAQUE(realloc(OPAQUE(malloc(333)), 70001));
  OPAQUE(digest(untouched + 69000, 1001));
  for (int at = 0; at < 3; at++)
    *OPAQUE(packed + at) = (struct packed){at, 0x11223344u << at, -at, 0x8877665544332211 >> at};
  SHOW(OPAQUE(packed + 1)->word + OPAQUE(packed + 2)->half + (OPAQUE(packed + 1)->whole >> 17));

  char text[96] = "The quick brown fox jumps over the lazy dog";
  uint32_t sum = 0;
  for (int from = 0; from < 5; from++)
    for (int length = 0; length < 40; length += 3) {
      memmove(text + 2, text + from, OPAQUE(length));
      memcpy(text + 50 + from, text + 1, OPAQUE(length));
      memset(text + 45 + from, 0x80 + length, OPAQUE(length / 2));
      sum += digest(text, sizeof text) + strlen(text + from);
    }
  SHOW(sum);
}
