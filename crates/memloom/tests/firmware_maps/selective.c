/* Ordinary pointers reach protected and plain memory alike. */
#include <stdio.h>

__attribute__((section(".samples"))) int samples[2] = {10, 20};
__attribute__((section(".dma"))) int ring[2];
int totals[2] = {30, 40};
const int limits[2] = {50, 60};

__attribute__((noinline)) void add(int *to, const int *from) { to[0] = 7, to[1] += from[1]; }

int main(void) {
  ring[1] = 1;
  add(samples, limits), add(ring, samples), add(totals, ring);
  printf("%d %d %d\n", samples[1], ring[1], totals[1]);
  return 0;
}
