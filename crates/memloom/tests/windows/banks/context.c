#include <memloom.h>
ML_CONTEXT_REGISTER("s11");
uintptr_t ml_next_context(uintptr_t current, const ml_site *call) { return current + call->line; }
