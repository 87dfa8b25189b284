/* For other compilers. With -fipa-ra, GCC keeps values in temporaries across the calls to `leaf`. */
#include <stdarg.h>

static int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
static __thread short calls;

static __attribute__((noinline)) int leaf(int at) { return table[at & 7]++; }

static __attribute__((noinline)) int choose(int key, int value) {
  switch (key) {
  case 0: return value + table[1];
  case 1: return table[2] = value * 3;
  case 2: return value ^ 0x55;
  case 3: return ++calls;
  case 4: return value - table[3];
  case 5: return value << 3;
  case 6: return value / 7;
  default: return -value;
  }
}

static __attribute__((noinline)) int through_labels(int key) {
  static void *const labels[] = {&&first, &&second, &&third};
  goto *labels[key];
first:
  table[0] += table[5];
second:
  table[1] += table[6];
third:
  return table[0] + table[1];
}

unsigned foreign(int count, ...) {
  unsigned a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
  volatile char large[5000];
  va_list arguments;
  va_start(arguments, count);
  for (int at = 0; at < count; at++) {
    large[at * 500] = va_arg(arguments, int);
    a += leaf(b), b += leaf(c) ^ a, c += d * e, d ^= leaf(f), e += large[at * 500], f += a;
    f += choose(at, e) + through_labels(at % 3);
  }
  va_end(arguments);
  return a + b + c + d + e + f;
}
