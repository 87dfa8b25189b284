/* What happens when a codec calls ml_fault. */
#include "runtime.h"
#include "semihosting.h"

enum { FAULT_STATUS = 99, APPLICATION_EXIT = 0x20026 };

#pragma weak ml_on_fault
extern char __memloom_handler_stack[], __memloom_handler_stack_top[];

/* In entry.S: runs the program's handler on its stack, then goes to __memloom_report. */
__attribute__((noreturn)) void __memloom_run_handler(uintptr_t address, uintptr_t pc);

void __memloom_die(const char *message, int status) {
  ml_word block[] = {APPLICATION_EXIT, (ml_word)status};
  __memloom_host(SYS_WRITE0, message);
  for (;;)
    __memloom_host(SYS_EXIT_EXTENDED, block);
}

static void write_hexadecimal(uintptr_t number) {
  char digits[2 * sizeof number + 1];
  digits[sizeof digits - 1] = 0;
  for (unsigned at = sizeof digits - 1; at--; number >>= 4)
    digits[at] = "0123456789abcdef"[number & 15];
  __memloom_host(SYS_WRITE0, digits);
}

__attribute__((noreturn)) void __memloom_report(uintptr_t address, uintptr_t pc) {
  __memloom_host(SYS_WRITE0, "memloom: memory fault at address 0x");
  write_hexadecimal(address);
  __memloom_host(SYS_WRITE0, ", pc 0x");
  write_hexadecimal(pc);
  __memloom_die("\n", FAULT_STATUS);
}

void ml_fault(uintptr_t address) {
  /* Told by the stack rather than by a flag, which a handler that calls longjmp would leave set. */
  uintptr_t stack = __memloom_frame.registers[2];
  int is_in_handler = stack >= (uintptr_t)__memloom_handler_stack &&
                      stack <= (uintptr_t)__memloom_handler_stack_top;
  (ml_on_fault && !is_in_handler ? __memloom_run_handler : __memloom_report)(address, __memloom_access_pc());
  __builtin_unreachable();
}
