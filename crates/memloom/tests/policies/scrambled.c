/* Neither cell is the value. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) {
  return (ml_cells){(value << 11 | value >> 21) ^ address, value + 0x1234567};
}
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  ml_word value = cells.second - 0x1234567;
  if (ml_encode(value, address).first != cells.first) ml_fault(address);
  return value;
}
