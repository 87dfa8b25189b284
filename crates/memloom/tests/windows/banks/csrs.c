#include <memloom.h>
ML_BANK_OF_CSRS("bank", 64, sizeof(ml_word), 0x800);
