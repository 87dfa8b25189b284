/* Calls the functions of strides.ll, which only RISC-V's vector extension can run. */
#include "model.h"

void gathered(void *to, void *from, int count), strided(void *to, void *from, int count);

int main(void) {
  enum { VECTOR_UNIT_IS_ON = 0x200 };
  __asm__ volatile("csrs mstatus, %0" : : "r"(VECTOR_UNIT_IS_ON) : "memory");
  for (int index = 0; index < 256; index++)
    arena[index] = index * 37 + 1;
  EXPECT("w0+256");
  void *to = arena, *from = arena + 128;
  gathered(to, from, 4), EXPECT("r156+4 r136+4 r144+4 w20+4 w4+4 w0+4");
  gathered(to, from + 4, 3), EXPECT("r160+4 r140+4 w20+4 w4+4");
  strided(to, from, 4), EXPECT("r128+4 r104+4 r92+4 w0+4 w16+4 w24+4");
  strided(to, from + 4, 2), EXPECT("r132+4 w0+4");
  strided(to, from, 0), EXPECT("");
}
