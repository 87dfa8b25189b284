/* Exchanges data with hardware, which reads and writes physical memory at the checkpoint. */
#include "check.h"
#include <memloom.h>

/* QEMU's timer takes no access narrower than 32 bits. */
#define TIMER_COMPARE ((volatile void *)0x2004000)

ml_word variable = 0x12345678, zeroed;
const ml_word constant = 0x7e57ab1e;
_Alignas(8) char text[16 + 1] = "0123456789abcdef";
volatile int defined_volatile;
ML_PLAIN _Alignas(8) char dma_buffer[16 + 1] = "................";
ML_PLAIN struct { uint32_t dma_buffer, constant, variable, text[16]; } descriptor;

int main(void) {
  uint32_t deadline[2] = {0x89abcdef, 0x01234567}, read_back[2];
  CHECK(ml_is_protected(&variable) && ml_is_protected(&zeroed) && ml_is_protected(&constant));
  CHECK(ml_is_protected(deadline) && ml_is_protected(malloc(1)));
  CHECK(!ml_is_protected(dma_buffer) && !ml_is_protected(&defined_volatile));
  CHECK(!ml_is_protected(TIMER_COMPARE) && !ml_is_protected(NULL) && !ml_is_protected((void *)main));
  CHECK(ml_physical_address(TIMER_COMPARE) == (uintptr_t)TIMER_COMPARE);

  ml_copy_out(TIMER_COMPARE, deadline, sizeof deadline);
  ml_copy_in(read_back, TIMER_COMPARE, sizeof read_back);
  CHECK(read_back[0] == 0x89abcdef && read_back[1] == 0x01234567);

  descriptor.dma_buffer = ml_physical_address(dma_buffer);
  descriptor.constant = ml_physical_address(&constant);
  descriptor.variable = ml_physical_address(&variable);
  for (int at = 0; at < 16; at++)
    descriptor.text[at] = ml_physical_address(text + at);

  ml_copy_out(dma_buffer, text, 8);
  ml_copy_out(dma_buffer + 9, text + 9, 5);
  ml_copy_out(dma_buffer + 15, text, 0);
  checkpoint();
  ml_copy_in(text, dma_buffer, 8);
  ml_copy_in(text + 9, dma_buffer + 9, 6);
  puts(text);
}
