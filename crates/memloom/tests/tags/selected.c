/* Under `tagged-stores`. */
#include <memloom.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

struct block {
  uint32_t words[40];
};
uint32_t words[40];
uint32_t total ML_TAG("mystore2");

APART void offsets(uint32_t *p, uint32_t v) {
  *ML_TAGGED("mystore1", p + 1) = v;
  ML_TAGGED("mystore2", p)[2] = v;
  p[3] = v;
}

APART void arms(uint32_t *p, int which, uint32_t v) {
  if (which == 0)
    *ML_TAGGED("mystore1", p) = v;
  else if (which == 1)
    *ML_TAGGED("mystore2", p) = v;
  else
    *p = v;
}

APART void wide(uint64_t *p, uint64_t v) { *ML_TAGGED("mystore1", p) = v; }
APART void real(double *p, double v) { *ML_TAGGED("mystore2", p) = v; }
APART void add(uint32_t v) { total += v; }
APART void copy(struct block *to, const struct block *from) { *ML_TAGGED("mystore1", to) = *from; }
APART void clear(uint32_t *p, size_t count) { memset(ML_TAGGED("mystore2", p), 0, count * sizeof *p); }

APART uint32_t local(uint32_t v) {
  uint32_t own;
  *ML_TAGGED("mystore1", &own) = v;
  return own;
}

int main(void) {
  offsets(words, 7);
  for (int i = 0; i < 3; i++)
    arms(words + 4 + i, i, i + 1);
  uint64_t long_one;
  wide(&long_one, 0x100000002);
  double half;
  real(&half, 0.5);
  add(3), add(4);
  struct block block;
  words[39] = 9;
  copy(&block, (struct block *)words);
  clear(block.words + 2, 3);
  for (int i = 0; i < 7; i++)
    printf("%d ", (int)block.words[i]);
  printf("%d %d %d %d %d\n", (int)block.words[39], long_one == 0x100000002, half == 0.5, (int)total, (int)local(5));
  return 0;
}
