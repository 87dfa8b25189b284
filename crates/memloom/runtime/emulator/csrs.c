/* Stands in for the CSRs of banks that the core lacks. BANKS has a BANK(first, count) for each. */
#include <memloom.h>

enum { SYSTEM = 0x73, WRITE = 1, SET = 2, CLEAR = 3, IMMEDIATE = 4 };

#define BANK(first, count) static ml_word __memloom_csrs_##first[count];
BANKS
#undef BANK

int __memloom_emulate_more(uint32_t word, ml_word x[32]) {
  unsigned rd = word >> 7 & 31, kind = word >> 12 & 7, source = word >> 15 & 31, csr = word >> 20;
  ml_word *cell = NULL;
#define BANK(first, count)                                                                         \
  if (csr - first < count)                                                                         \
    cell = &__memloom_csrs_##first[csr - first];
  BANKS
  if ((word & 0x7f) != SYSTEM || kind % IMMEDIATE == 0 || !cell)
    return 0;
  ml_word old = *cell, operand = kind & IMMEDIATE ? source : x[source];
  kind %= IMMEDIATE;
  *cell = kind == WRITE ? operand : kind == SET ? old | operand : old & ~operand;
  if (rd != 0)
    x[rd] = old;
  return 1;
}
