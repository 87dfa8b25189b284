//! build: {-O0|-O2} --policy={duplicate|policies/scrambled.c} -Wno-override-module
//! link: programs/parts/fast_convention.ll
#include "parts/test.h"

void copy_through_results(const int *from, int *to, short *half);

int main(void) {
  int from[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, to[12];
  short half;
  copy_through_results(from, to, &half);
  CHECK(memcmp(from, to, sizeof to) == 0 && half == -2);
}
