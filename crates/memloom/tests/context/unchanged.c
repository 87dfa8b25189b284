#include <memloom.h>

/* main starts it. */
uintptr_t ml_next_context(uintptr_t current, const ml_site *call) {
  return call->function[0] == 'm' ? 777 : current;
}
