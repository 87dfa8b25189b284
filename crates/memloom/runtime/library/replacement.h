/* For routines that take the place of picolibc's. */
#include <stdint.h>

/* The optimiser would otherwise make a loop into a call of the routine that it is part of. */
#define OWN_LOOPS __attribute__((no_builtin))
#define REPLACEABLE __attribute__((weak)) OWN_LOOPS
#define AS_WRITTEN _Pragma("nounroll")

typedef uintptr_t __attribute__((may_alias)) word;
