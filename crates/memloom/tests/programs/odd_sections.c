//! build: -O2 -Werror --policy=duplicate {-fuse-ld=lld|-fuse-ld=bfd|--layout=interleaved}
//! build: -O2 -Werror --policy=hooks/count.c --hook-level=machine
// Names that a linker script must quote, and ML_PLAIN on a declaration as well as its definition.
#include "parts/test.h"
#include <memloom.h>

__attribute__((section("my data"))) int spaced = 1;
__attribute__((section("my constants"))) const int fixed = 2;
__attribute__((section("ALIGN"))) int keyword = 3;
__attribute__((section("my code"), noinline)) int twice(const int *at) { return 2 * *at; }

extern ML_PLAIN int buffer[2];
ML_PLAIN int buffer[2] = {4, 5};

int main(void) {
  SHOW(twice(OPAQUE(&spaced)) + twice(OPAQUE(&fixed)) + twice(OPAQUE(&keyword)));
  SHOW(ml_is_protected(buffer) + twice(OPAQUE(&buffer[1])));
}
