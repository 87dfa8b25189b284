// An access far outside its object does no harm where it never runs.
//! build: {-O0|-O2} -w {--policy=an|--policy=duplicate --layout=interleaved}
#include "parts/test.h"

int table[4] = {1, 2, 3, 4};

int main(void) {
  if (OPAQUE(0))
    table[0x4000000] = table[-0x4000000];
  SHOW(table[OPAQUE(3)]);
}
