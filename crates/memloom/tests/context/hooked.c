/* A policy: it notes the context of each store of 4242. */
#include <memloom.h>

volatile uintptr_t at_store;

#ifdef __riscv
ML_HOOK_GUARD(1);
__attribute__((noinline))
#endif
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  if (value == 4242)
    at_store = ml_context();
}
