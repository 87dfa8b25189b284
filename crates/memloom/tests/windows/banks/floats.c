#include <memloom.h>
#ifdef __riscv
ML_BANK_OF_REGISTERS("bank", 8, "fs0", "fs1", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7", "fs8", "fs9",
                     "fs10", "fs11");
#else
ML_BANK_OF_REGISTERS("bank", 8, "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15");
#endif
