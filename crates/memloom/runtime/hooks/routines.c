/* For hooks at the machine level: each hook, for each size, as the routines that the link builds on.
   The driver appends a line HOOK(watcher, kind, symbol) for each. */
#include <memloom.h>

extern const void *const __memloom_hook_address;
extern const union {
  uint8_t of1;
  uint16_t of2;
  uint32_t of4;
  uint64_t of8;
} __memloom_hook_value;
extern const ml_site *const __memloom_hook_site;

/* Firmware may have no C library, and then no thread-local storage. */
__attribute__((weak)) _Thread_local int errno;

/* The optimiser drops the part about errno where the hook cannot change it. */
#define CALLED(name, hook, size)                                                                   \
  void __memloom_hook_called_##name(void) {                                                        \
    int has_errno = __builtin_thread_pointer() != 0, error = has_errno ? errno : 0;                \
    hook(__memloom_hook_address, size, __memloom_hook_value.of##size, __memloom_hook_site);        \
    if (has_errno)                                                                                 \
      errno = error;                                                                               \
  }

#define COPIED(name, hook, size, type)                                                             \
  void __memloom_hook_copied_##name(const void *address, ml_word value, const ml_site *site) {     \
    hook(address, size, (type)value, site);                                                        \
  }

#define BOTH(name, hook, size, type) CALLED(name, hook, size) COPIED(name, hook, size, type)
#if __riscv_xlen == 64
#define WIDEST BOTH
#else
#define WIDEST(name, hook, size, type) CALLED(name, hook, size)
#endif

#define HOOK(watcher, kind, hook)                                                                  \
  __typeof__(ml_on_load) hook;                                                                     \
  BOTH(watcher##_##kind##_1, hook, 1, uint8_t)                                                     \
  BOTH(watcher##_##kind##_2, hook, 2, uint16_t)                                                    \
  BOTH(watcher##_##kind##_4, hook, 4, uint32_t)                                                    \
  WIDEST(watcher##_##kind##_8, hook, 8, uint64_t)

