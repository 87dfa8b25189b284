#include <memloom.h>

long step(long *p ML_WINDOW("bank"), long by) {
  p[0] += p[1] * by;
  return p[2]++ + p[0];
}
