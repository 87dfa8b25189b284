#include <memloom.h>
#ifdef __riscv
ML_BANK_OF_REGISTERS("bank", sizeof(ml_word), "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11");
#else
ML_BANK_OF_REGISTERS("bank", 8, "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28");
#endif
