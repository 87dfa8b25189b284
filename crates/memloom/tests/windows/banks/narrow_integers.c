#include <memloom.h>
#ifdef __riscv
ML_BANK_OF_REGISTERS("bank", 4, "s11", "s10", "s9", "s8", "s7", "s6", "s5", "s4", "s3", "x18");
#else
ML_BANK_OF_REGISTERS("bank", 4, "w28", "w27", "w26", "w25", "w24", "w23", "w22", "w21", "w20");
#endif
