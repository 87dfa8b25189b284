// Every atomic operation at every width, on protected and on plain objects.
//! build: -O2 $CODECS -march=rv32imac
//! build: $TARGETS
//! build: {-O0|-Oz -g|-O2 -flto} --policy=duplicate
//! build: $HOOKED
#include "parts/test.h"
#include <memloom.h>

#define ORDER __ATOMIC_SEQ_CST
#define EXERCISE(name, type) \
  NOINLINE uint32_t name(type *object) { \
    uint32_t sum = __atomic_exchange_n(object, -100, ORDER); \
    sum = sum * 7 + __atomic_fetch_add(object, 77, __ATOMIC_RELAXED); \
    sum = sum * 7 + __atomic_fetch_max(object, 5, __ATOMIC_ACQUIRE); \
    sum = sum * 7 + __atomic_fetch_sub(object, 9, __ATOMIC_RELEASE); \
    sum = sum * 7 + __atomic_fetch_min(object, 3, ORDER); \
    sum = sum * 7 + __atomic_fetch_or(object, 0x50, ORDER); \
    sum = sum * 7 + __atomic_fetch_nand(object, 0x35, ORDER); \
    __atomic_fetch_and(object, 0x7e, ORDER), __atomic_fetch_xor(object, -1, ORDER); \
    type expected = 1; \
    CHECK(!__atomic_compare_exchange_n(object, &expected, 2, 0, ORDER, ORDER)); \
    while (!__atomic_compare_exchange_n(object, &expected, expected + 1, 1, ORDER, ORDER)) {} \
    __atomic_store_n(object, __atomic_load_n(object, ORDER) - 9, ORDER); \
    return sum + *object; \
  }
EXERCISE(on_word, int32_t)
EXERCISE(on_unsigned, uint32_t)
EXERCISE(on_long, long)
EXERCISE(on_half, int16_t)
EXERCISE(on_byte, uint8_t)

/* Most registers only pass through the loop that the operation becomes. */
#define EACH(f) EIGHT(f, 1) EIGHT(f, 2) f(3) f(4) f(5) f(6)
#define DEFINE(n) unsigned r##n = OPAQUE(n);
#define USE(n) sum = sum * 2 + OPAQUE(r##n);
NOINLINE unsigned keeps_values(uint8_t *object, int32_t *word) {
  unsigned sum = 0;
  EACH(DEFINE)
  __atomic_fetch_add(word, 1, ORDER), __atomic_fetch_add(object, 1, ORDER);
  EACH(USE)
  return sum;
}

struct objects { int32_t word; uint32_t other; int16_t halves[2]; uint8_t bytes[4]; long wide; };
struct objects protected;
ML_PLAIN struct objects plain;

static void exercise(struct objects *objects) {
  SHOW(on_word(&objects->word) + on_unsigned(&objects->other) + on_long(&objects->wide));
  for (int at = 0; at < 4; at++)
    SHOW(on_half(objects->halves + at / 2) + on_byte(objects->bytes + at));
  SHOW(OPAQUE(&keeps_values)(objects->bytes, &objects->word));
  SHOW(digest(objects, sizeof *objects));
}

int main(void) {
  exercise(&protected), exercise(&plain), exercise(&(struct objects){0});
}
