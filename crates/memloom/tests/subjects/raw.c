/* Between `start` and `stop`, reaches devices and a volatile object in every way, once each. */
#include "../programs/parts/test.h"

#define SCRATCH ((volatile unsigned char *)0x10000007)
#define COMPARE ((volatile unsigned *)0x2004000)

void foreign_store(volatile void *, int), assembly_store(volatile void *, int);
unsigned foreign_load(volatile void *);

volatile unsigned object;

NOINLINE void start(void) { __asm__ volatile("nop"); }
NOINLINE void stop(void) { __asm__ volatile("nop\nnop"); }

int main(void) {
  start();
  *SCRATCH = 1;
  *OPAQUE(SCRATCH) = 2;
  foreign_store(SCRATCH, 3);
  assembly_store(SCRATCH, 4);
  (void)*COMPARE;
  (void)*OPAQUE(COMPARE);
  foreign_load(COMPARE);
  object = 1;
  (void)*OPAQUE(&object);
  stop();
}
