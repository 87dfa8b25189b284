#include <memloom.h>

uintptr_t ml_next_context(uintptr_t current, const ml_site *call) { return current * 1000 + call->line; }
