#include <memloom.h>

struct cells { cell a, b, c, d; };
#define WINDOW struct cells *p ML_WINDOW("bank")

cell get(WINDOW) { return p->b; }
void put(cell value, WINDOW) { p->c = value; }
void add(WINDOW) { p->a += p->b; }
cell reads_merge(WINDOW, cell *other) {
  cell first = p->b;
  *other = first;
  return first + p->b;
}
void dead_writes_go(cell value, WINDOW, int choice) {
  p->a = 77;
  if (choice)
    p->a = value;
  else
    p->a = 1;
}
void neighbours(WINDOW) { p->a = 0, p->b = 0, p->c = 0, p->d = 0; }
void only_the_inner_loop_goes(WINDOW) {
  for (int round = 0; round < 50; round++)
    for (int i = 0; i < 2; i++)
      (&p->a)[i] *= p->c + round;
}
void loop(WINDOW, cell *from, cell *end) {
  do
    p->a += *from * p->b;
  while (++from != end);
}
