// A volatile object is plain even as a common symbol, and two of one name are still one.
//! build: -O2 -fcommon --policy=duplicate => plain-object
//! prepare: cc $FLAGS -DSECOND -c programs/common_volatile.c -o second.o
//! link: second.o
#include "parts/test.h"
#include <memloom.h>

volatile int shared;

#ifdef SECOND
void set(void) { shared = 3; }
#else
void set(void);
static volatile int other;

int main(void) {
  set();
  SHOW(ml_is_protected(&shared) + shared + other);
}
#endif
