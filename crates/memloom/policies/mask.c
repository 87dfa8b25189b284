/* Stores the value under a fresh mask, and the mask beside it. It detects nothing.

   The state steps by an odd number and the mixing can be undone, so no mask comes twice before
   every other one has. The masks are not unpredictable. */
#include <memloom.h>

ml_cells ml_encode(ml_word value, uintptr_t address) {
  (void)address;
  ml_word mask = ml_state += (ml_word)0x9e3779b97f4a7c15ull;
  mask ^= mask << 13;
  mask ^= mask >> 17;
  mask ^= mask << 5;
  return (ml_cells){value ^ mask, mask};
}

ml_word ml_decode(ml_cells cells, uintptr_t address) {
  (void)address;
  return cells.first ^ cells.second;
}
