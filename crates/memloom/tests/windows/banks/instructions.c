#include <memloom.h>

/* 64 registers of 8 bytes, also on RV32. */
static ml_word cells[64][8 / sizeof(ml_word)];

static ml_word get(int number) { return cells[number][0]; }
static void put(ml_word value, int number) { cells[number][0] = value; }
ML_INSTRUCTION(get, "rd imm12 19..15=0 14..12=0 6..0=0x5b");
ML_INSTRUCTION(put, "rs1 imm12 11..7=0 14..12=1 6..0=0x5b");

#if __riscv_xlen == 64
ML_BANK_OF_INSTRUCTIONS("bank", 64, 8, get, put);
#else
static ml_word geth(int number) { return cells[number][1]; }
static void puth(ml_word value, int number) { cells[number][1] = value; }
ML_INSTRUCTION(geth, "rd imm12 19..15=0 14..12=2 6..0=0x5b");
ML_INSTRUCTION(puth, "rs1 imm12 11..7=0 14..12=3 6..0=0x5b");
ML_BANK_OF_INSTRUCTIONS("bank", 64, 8, get, put, geth, puth);
#endif
