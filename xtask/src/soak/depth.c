/* A context in a register that every RISC-V base has, and that the allocator is keen on. */
#include <memloom.h>

ML_CONTEXT_REGISTER("s1");

uintptr_t ml_next_context(uintptr_t current, const ml_site *call) { return 3 * current + call->line; }
