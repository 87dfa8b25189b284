/* Each form of encoding, and each kind of operand. */
#include <memloom.h>

static uint8_t average(uint8_t a, uint8_t b) { return (a + b + 1) >> 1; }
ML_INSTRUCTION(average, ML_R(0x7b, 0, 0x41));

static int32_t accumulate(int32_t sum, int16_t a, int16_t b) { return sum - a * b; }
ML_INSTRUCTION(accumulate, ML_R(0x7b, 0, 1 + 1));

static intptr_t clamp(intptr_t x, int limit) { return x > limit ? limit : x < -2000 ? -2000 : x; }
ML_INSTRUCTION(clamp, ML_I(0x7b, 1));

static int load_byte(const int8_t *at) { return *at; }
ML_INSTRUCTION(load_byte, ML_I(0x7b, 2));

static void store_word(uint32_t *at, uint32_t value) { *at = value; }
ML_INSTRUCTION(store_word, ML_S(0x7b, 3));

static uint32_t fetch_or(uint32_t *at, uint32_t bits) {
  uint32_t old = *at;
  *at = old | bits;
  return old;
}
ML_INSTRUCTION(fetch_or, ML_R(0x7b, 4, 0));

static uint32_t element(const uint32_t *array, intptr_t index) { return array[index]; }
ML_INSTRUCTION(element, ML_R(0x7b, 4, 1));

static uint32_t total;
static uint32_t count(uint32_t step) { return total += step; }
ML_INSTRUCTION(count, ML_U(0x2b));

static uint32_t scale(uint32_t a, uint32_t b) { return a * 1.5 / b; }
ML_INSTRUCTION(scale, ML_R(0x7b, 4, 2));

static const char opcodes[] = {
#embed "rv_xdemo"
    , 0};
static uint32_t x_bits(uint32_t x) { return __builtin_popcount(x); }
ML_INSTRUCTION(x_bits, opcodes);
static uint32_t x_andn(uint32_t a, uint32_t b) { return a & ~b; }
ML_INSTRUCTION(x_andn, opcodes);
ML_NEVER_FUSE(x_andn);
