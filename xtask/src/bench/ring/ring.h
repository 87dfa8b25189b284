/* The hook that is measured: it keeps the latest addresses. */
#include <stddef.h>
#include <stdint.h>

enum { RING_LENGTH = 1 << 12 };

static const void *ring[RING_LENGTH];
static size_t count;

static inline void record(const void *address) { ring[count++ % RING_LENGTH] = address; }

/* Reads the ring, so that no compiler may drop it. */
size_t ring_count(void) {
  __asm__ volatile("" : : "r"(ring) : "memory");
  return count;
}
