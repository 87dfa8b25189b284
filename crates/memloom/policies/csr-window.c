/* The bank `csr`: 64 register-wide cells, with cell X in CSR 0x800 + X. */
#include <memloom.h>

ML_BANK_OF_CSRS("csr", 64, sizeof(ml_word), 0x800);
