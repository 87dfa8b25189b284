/* What happens when a codec calls ml_fault. */
#include "runtime.h"
#include "semihosting.h"

enum { FAULT_STATUS = 99, APPLICATION_EXIT = 0x20026 };

extern char __memloom_handler_stack[], __memloom_handler_stack_top[];

/* In entry.S: the program's ml_on_fault or null, and what runs it and then __memloom_report. */
extern void (*const __memloom_handler)(uintptr_t, uintptr_t);
__attribute__((noreturn)) void __memloom_run_handler(uintptr_t address, uintptr_t pc, uintptr_t stack);

void __memloom_die(const char *message, int status) {
  ml_word block[] = {APPLICATION_EXIT, (ml_word)status};
  __memloom_host(SYS_WRITE0, message);
  for (;;)
    __memloom_host(SYS_EXIT_EXTENDED, block);
}

static void write_hexadecimal(uintptr_t number) {
  char digits[8 + 1];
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
  static uintptr_t last_start;
  uintptr_t bottom = (uintptr_t)__memloom_handler_stack, top = (uintptr_t)__memloom_handler_stack_top;
  uintptr_t stack = __memloom_frame.registers[2], pc = __memloom_access_pc();
  /* Told by the stack, since a handler that calls longjmp would leave a flag set. On the program's
     own stack, a fault below where the handler last started has to count as the handler's. */
  int is_in_handler = bottom == top ? stack < last_start : stack >= bottom && stack <= top;
  if (!__memloom_handler || is_in_handler)
    __memloom_report(address, pc);
  last_start = bottom == top ? stack : top;
  __memloom_run_handler(address, pc, (last_start - (bottom == top)) & -16ul);
}
