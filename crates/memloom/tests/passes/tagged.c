#include <memloom.h>

void copy(int *to, int *from, int *other) {
  *other = 0;
  *ML_TAGGED("out", to) = *ML_TAGGED("in", from);
}
