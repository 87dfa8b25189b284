#include "ring.h"

#define HOOKS(size)                                                                                \
  void __sanitizer_cov_load##size(const void *address) { record(address); }                        \
  void __sanitizer_cov_store##size(const void *address) { record(address); }

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
