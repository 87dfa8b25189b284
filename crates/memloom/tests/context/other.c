#include <memloom.h>

uintptr_t other(void) { return ml_context(); }
__attribute__((weak)) uintptr_t other_weak(void) { return ml_context(); }
uintptr_t other_alias(void) __attribute__((alias("other")));
