/* What the kernels share. Each is a small job of the kind that firmware does, written the plain way. */
#pragma once

#include "../driver.h"

/* A routine of the firmware, which its callers would know only by its declaration. */
#define ROUTINE __attribute__((noinline))

static uint32_t random_state = 2463534242u;

/* Marsaglia's xorshift. */
static inline uint32_t random_number(void) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 17;
  return random_state ^= random_state << 5;
}

static inline void fill_at_random(void *data, size_t size) {
  for (uint8_t *byte = data; size--;)
    *byte++ = (uint8_t)(random_number() >> 8);
}

static inline int report(unsigned long result) { return printf("%08lx\n", result) < 0; }
