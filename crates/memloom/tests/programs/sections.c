// Data that the linker or the start-up code arranges.
//! build: $SWEEP
//! build: $TARGETS
//! build: -O2 -fcommon -fdata-sections -msmall-data-limit=8 --policy=duplicate
//! build: $HOOKED
#include "parts/test.h"
#include <errno.h>

_Thread_local int thread_word = 0x1234;
_Thread_local _Alignas(32) char thread_bytes[5];
extern int absent_object __attribute__((weak));
extern int absent_function(void) __attribute__((weak));
int order;

#define IN(name) __attribute__((used, retain, section(#name)))
IN(constants) const int first_constant = 11, second_constant = 22;
IN(variables) short first_variable = 3, second_variable = 4, third_variable = 5;
__asm__(".pushsection zeros,\"awR\",@nobits\n.balign 4\n.zero 20\n.popsection");
extern const int __start_constants[], __stop_constants[];
extern short __start_variables[], __stop_variables[];
extern int __start_zeros[], __stop_zeros[];

IN(own_code) NOINLINE int in_own_section(void) { return order; }

__attribute__((constructor(200))) static void second(void) { order = order * 10 + OPAQUE(2); }
__attribute__((constructor(101))) static void first(void) { order = order * 10 + OPAQUE(1); }
__attribute__((destructor)) static void last(void) { SHOW(order); }
static void at_exit(void) { order++; }

int main(void) {
  atexit(at_exit);
  SHOW(in_own_section());
  thread_bytes[3] += OPAQUE(9);
  SHOW(thread_word++ + *OPAQUE(&thread_word) + digest(OPAQUE(&thread_bytes[0]), 5));
  SHOW((uintptr_t)OPAQUE(&thread_bytes[0]) % 32);
  strtol(OPAQUE(&"99999999999999999999"[0]), NULL, 10);
  CHECK(errno == ERANGE);
  SHOW(&absent_object ? absent_object : 1);
  SHOW(absent_function ? absent_function() : 2);
  int sum = 0;
  for (const int *at = __start_constants; at != __stop_constants; at++)
    sum += *at;
  for (short *at = __start_variables; at != __stop_variables; at++)
    ++*at, sum += *OPAQUE(at);
  for (int *at = __start_zeros; at != __stop_zeros; at++)
    *at += 100, sum += *OPAQUE(at);
  CHECK(sum == 33 + 15 + 500);
}
