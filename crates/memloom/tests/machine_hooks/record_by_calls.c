#define HOW __attribute__((noinline))
#include "record.c"
