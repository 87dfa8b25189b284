/* A policy in which one tag selects loads and stores of two widths, which flip every bit in memory. */
#include <memloom.h>

static void put_word(uint32_t *at, uint32_t value) { *at = ~value; }
static void put_byte(uint8_t *at, uint8_t value) { *at = ~value; }
static uint32_t get_word(uint32_t *at) { return ~*at; }
static uint8_t get_byte(uint8_t *at) { return ~*at; }
ML_INSTRUCTION(put_word, ML_S(0x2b, 2));
ML_INSTRUCTION(put_byte, ML_S(0x2b, 3));
ML_INSTRUCTION(get_word, ML_I(0x0b, 2));
ML_INSTRUCTION(get_byte, ML_I(0x0b, 3));
ML_NEVER_FUSE(put_word);
ML_NEVER_FUSE(put_byte);
ML_NEVER_FUSE(get_word);
ML_NEVER_FUSE(get_byte);

ML_SELECT("secret", put_word);
ML_SELECT("secret", put_byte);
ML_SELECT("secret", get_word);
ML_SELECT("secret", get_byte);
