/* `sladdi n, offset(rs1)` adds n, from -16 to 15, to a halfword in memory. It is a store whose rs2
   field holds the number. */
#include <memloom.h>

static void sladdi(uint16_t *at, int n) { *at += n; }
ML_INSTRUCTION(sladdi, "imm12hi rs1 simm[24..20] imm12lo 14..12=0 6..0=0x0b");
