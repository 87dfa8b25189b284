/* Performs the instruction that trapped. Each function that it asks returns whether it knew the word. */
#include <memloom.h>

#define ZICSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop"

int __memloom_emulate_declared(uint32_t word, ml_word x[32]) __attribute__((weak));
int __memloom_emulate_more(uint32_t word, ml_word x[32]) __attribute__((weak));

extern struct {
  ml_word mepc, mcause, mtval, mstatus, is_overwritten;
} __memloom_trap_state;

int __memloom_emulate_trap(ml_word x[32]) {
  ml_word pc, status;
  __asm__ volatile(ZICSR("csrr %0, mepc\ncsrr %1, mstatus") : "=r"(pc), "=r"(status));
  /* mtval need not hold the instruction, and code need only be aligned to two bytes. */
  const volatile uint16_t *code = (const volatile uint16_t *)pc;
  uint32_t word = code[0];
  if ((word & 3) != 3)
    return 0;
  word |= (uint32_t)code[1] << 16;
  if (!(__memloom_emulate_declared && __memloom_emulate_declared(word, x)) &&
      !(__memloom_emulate_more && __memloom_emulate_more(word, x)))
    return 0;
  __memloom_trap_state.is_overwritten = 1;
  /* The meaning may itself have trapped. */
  const ml_word previous_mode_and_mask = 0x1880;
  __asm__ volatile(ZICSR("csrw mepc, %0\ncsrc mstatus, %1\ncsrs mstatus, %2")
                   :
                   : "r"(pc + 4), "r"(previous_mode_and_mask), "r"(status & previous_mode_and_mask)
                   : "memory");
  return 1;
}
