/* An AN code: the two cells are the low and the high half of the value times A. */
#include <memloom.h>

#if __riscv_xlen == 64
typedef unsigned __int128 product;
#else
typedef uint64_t product;
#endif

/* Odd, so it has an inverse modulo the word; and no sum or difference of two powers of two below
   2^128 is a multiple of it. */
#define A ((ml_word)58659)
#define INVERSE_OF_A ((ml_word)0x303087aca93e728bull)

ml_cells ml_encode(ml_word value, uintptr_t address) {
  (void)address;
  product code = (product)value * A;
  return (ml_cells){(ml_word)code, (ml_word)(code >> (8 * sizeof value))};
}

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  ml_word value = cells.first * INVERSE_OF_A;
  if (ml_encode(value, address).second != cells.second)
    ml_fault(address);
  return value;
}
