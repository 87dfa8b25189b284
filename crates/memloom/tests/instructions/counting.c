/* Instructions that nearly any code has a use for. */
#include <memloom.h>

static void add_to_word(uint32_t *at, uint32_t n) { *at += n; }
ML_INSTRUCTION(add_to_word, ML_S(0x0b, 2));

static ml_word madd(ml_word a, ml_word b, ml_word c) { return a * b + c; }
ML_INSTRUCTION(madd, ML_R4(0x0b, 0, 0));

static uint32_t element(const uint32_t *array, intptr_t index) { return array[index]; }
ML_INSTRUCTION(element, ML_R(0x0b, 1, 0));
