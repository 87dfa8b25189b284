/* The library's atomic functions for one size, as GCC's code and other front ends call them. */
#include "model.h"

#define LIBRARY(result, name, ...)                                                                 \
  result name(uint16_t *object __VA_OPT__(, ) __VA_ARGS__, int order) __asm__("__atomic_" #name "_2"); \
  __attribute__((noinline, weak)) result name(uint16_t *object __VA_OPT__(, ) __VA_ARGS__, int order)
#define UPDATE(name, new)                                                                          \
  LIBRARY(uint16_t, name, uint16_t operand) {                                                      \
    uint16_t old = *object;                                                                        \
    return *object = new, old;                                                                     \
  }

LIBRARY(uint16_t, load) { return *object; }
LIBRARY(void, store, uint16_t value) { *object = value; }
LIBRARY(_Bool, compare_exchange, uint16_t *expected, uint16_t value, int success) {
  return *object == *expected ? (*object = value, 1) : (*expected = *object, 0);
}
UPDATE(exchange, operand)
UPDATE(fetch_add, old + operand)
UPDATE(fetch_sub, old - operand)
UPDATE(fetch_and, old & operand)
UPDATE(fetch_or, old | operand)
UPDATE(fetch_xor, old ^ operand)
UPDATE(fetch_nand, ~(old & operand))
LIBRARY(uint16_t, add_fetch, uint16_t operand) { return *object += operand; }
LIBRARY(uint16_t, sub_fetch, uint16_t operand) { return *object -= operand; }
LIBRARY(uint16_t, xor_fetch, uint16_t operand) { return *object ^= operand; }

int main(void) {
  uint16_t *object = &AT(uint16_t, 2), *expected = &AT(uint16_t, 8);
  for (int round = 0; round < 2; round++) {
    store(object, 0x1234, 0), EXPECT("w2+2");
    CHECK(common_flags() == (ML_SITE_ATOMIC | ML_SITE_STORE));
    CHECK(load(object, 0) == 0x1234), EXPECT("r2+2");
    exchange(object, 0xfff0, 0), EXPECT("r2+2 w2+2");
    fetch_add(object, 0x321, 0), EXPECT("r2+2 w2+2");
    fetch_sub(object, 0x456, 0), EXPECT("r2+2 w2+2");
    fetch_and(object, 0x7e7e, 0), EXPECT("r2+2 w2+2");
    fetch_or(object, 0x1881, 0), EXPECT("r2+2 w2+2");
    fetch_xor(object, 0x5555, 0), EXPECT("r2+2 w2+2");
    fetch_nand(object, 0x0ff0, 0), EXPECT("r2+2 w2+2");
    add_fetch(object, 0x777, 0), EXPECT("r2+2 w2+2");
    sub_fetch(object, 0x999, 0), EXPECT("r2+2 w2+2");
    xor_fetch(object, 0x3c3c, 0), EXPECT("r2+2 w2+2");
    *expected = 1, EXPECT("w8+2");
    CHECK(!compare_exchange(object, expected, 9, 0, 0)), EXPECT("r8+2 r2+2 w8+2");
    CHECK(compare_exchange(object, expected, 9, 0, 0)), EXPECT("r8+2 r2+2 w2+2");
  }
}
