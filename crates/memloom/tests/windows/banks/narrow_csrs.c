#include <memloom.h>
ML_BANK_OF_CSRS("bank", 32, 2, 0x880);
