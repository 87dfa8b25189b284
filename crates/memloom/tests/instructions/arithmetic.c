/* A multiply-add, and a rotation with an exclusive or in either order. */
#include <memloom.h>

static ml_word madd(ml_word a, ml_word b, ml_word c) { return a * b + c; }
ML_INSTRUCTION(madd, ML_R4(0x5b, 0, 0));

static uint32_t rotate(uint32_t x, unsigned n) { return x << (n & 31) | x >> (-n & 31); }

static uint32_t rotxor(uint32_t a, uint32_t b, unsigned n) { return rotate(a, n) ^ b; }
ML_INSTRUCTION(rotxor, "rd rs1 rs2 uimm[29..25] 31..30=0 14..12=1 6..0=0x5b");

static uint32_t xorrot(uint32_t a, uint32_t b, unsigned n) { return rotate(a ^ b, n); }
ML_INSTRUCTION(xorrot, "rd rs1 rs2 uimm[29..25] 31..30=1 14..12=1 6..0=0x5b");
