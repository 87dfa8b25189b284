#include <memloom.h>

uintptr_t ml_next_context(uintptr_t current, const ml_site *call) {
  return (uintptr_t)__builtin_frame_address(0);
}
