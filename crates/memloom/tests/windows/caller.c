// Calls a window function in another file, also through a third function.
#include <memloom.h>
#include <stdio.h>

long step(long *p ML_WINDOW("bank"), long by);

#ifdef UNHELD
long between(long *p) { return step(p, 1); }
long (*pointer)(long *, long) = step;
#endif

int main(void) {
  static long cells[3] = {1, 2, 3};
  ml_window_load("bank", cells, sizeof cells);
  for (int by = 0; by < 4; by++)
    printf("%ld\n", step(cells, by));
  ml_window_store("bank", cells, sizeof cells);
  printf("%ld %ld %ld\n", cells[0], cells[1], cells[2]);
}
