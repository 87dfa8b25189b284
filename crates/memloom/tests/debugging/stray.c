/* Damages a second cell, which is plain to the program, and reads its word. The tests know its lines. */
#include <stdint.h>

struct point {
  long x, y;
};
struct {
  char title[5];
  struct point rows[2][3];
} grid = {"grid"};

extern char __memloom_distance[];

static long get(long *place) {
  return *place;
}
__attribute__((noinline)) long damage(long *place, uintptr_t distance) {
  *(volatile long *)((uintptr_t)place + distance) = -1;
  return get(place) + 1;
}

int main(int count, char **arguments) {
  struct point corner = {1, 2};
  if (arguments[1][0] == 'g')
    return 2 * damage(&grid.rows[1][2].y, (uintptr_t)__memloom_distance);
  /* Unlike the call above, so that the two stay apart. */
  return damage(&corner.y, (uintptr_t)__memloom_distance) > count;
}
