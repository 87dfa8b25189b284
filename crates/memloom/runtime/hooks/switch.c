/* Turns hooks at the machine level on and off. */
#include <memloom.h>
#include <memloom/interrupts.h>

extern volatile uint32_t __memloom_mailbox;

/* It shares a word with the state of interrupts. */
enum { WERE_ON = 1 };

void ml_start_hooks(void) { __memloom_mailbox = 1; }

/* By then start-up has prepared memory, and no constructor has run. */
static void start(void) { __memloom_mailbox = 1; }
__attribute__((used, section(".preinit_array"))) static void (*const starts)(void) = start;

/* An interrupt handler's accesses would go unseen meanwhile, so it must wait. */
uint32_t __memloom_pause_hooks(void) {
  uint32_t state = __ml_mask_interrupts();
  state |= __memloom_mailbox ? WERE_ON : 0;
  __memloom_mailbox = 0;
  return state;
}

void __memloom_resume_hooks(uint32_t state) {
  __memloom_mailbox = state & WERE_ON;
  __ml_restore_interrupts(state & ~WERE_ON);
}

/* What an entry calls when the mark at the bottom of the hooks' stack is gone. */
void __memloom_hook_overflow(void) {
  extern uintptr_t sys_semihost(uintptr_t, uintptr_t);
  extern void _exit(int);
  enum { WRITE_TEXT = 4, SOFTWARE_ERROR = 70 };
  __memloom_mailbox = 0;
  sys_semihost(WRITE_TEXT, (uintptr_t) "memloom: a hook overran its stack; link with a larger --hook-stack\n");
  _exit(SOFTWARE_ERROR);
}
