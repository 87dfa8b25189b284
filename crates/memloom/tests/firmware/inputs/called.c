/* A codec with a call, which cannot be inlined, so that the runtime performs every access. */
#include <memloom.h>

__attribute__((noinline)) static ml_word sum_of_bytes(ml_word value) {
  ml_word sum = 0;
#pragma clang loop unroll(disable)
  for (; value; value >>= 8)
    sum += value & 255;
  return sum;
}

ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, sum_of_bytes(value)}; }

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if (sum_of_bytes(cells.first) != cells.second)
    ml_fault(address);
  return cells.first;
}
