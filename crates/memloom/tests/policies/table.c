/* The same checksum behind a call, so that the runtime performs every access. */
#define CHECKSUM_ATTRIBUTES __attribute__((noinline))
#include "looping.c"
