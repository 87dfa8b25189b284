/* One function stores 300 times on one path, and 100 and 10 times on two others. */
volatile int cell;

__attribute__((noinline)) void fill(int count) {
  while (count--)
    cell = count;
}

__attribute__((noinline)) void twice(int first, int second) {
  fill(first);
  fill(second);
}

int main(void) {
  twice(10, 300);
  fill(100);
}
