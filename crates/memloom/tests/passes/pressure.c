/* More live values than any target has registers, across calls, loops and a switch. No headers. */

#define ROW(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH(X) ROW(X, 0) ROW(X, 1) ROW(X, 2) ROW(X, 3) ROW(X, 4)
#define LOAD(n) unsigned v##n = source;
#define STIR(n) v##n = v##n * 31 + sum, sum ^= v##n >> 3;

int printf(const char *, ...);
volatile unsigned source = 12345;

__attribute__((noinline)) unsigned choose(unsigned x) {
  switch (x % 6) {
  case 0: return x * 3;
  case 1: return x + source;
  case 2: return x ^ x >> 7;
  case 3: return x / source;
  case 4: return x < source ? x : ~x;
  default: return choose(x / 6) + 1;
  }
}

__attribute__((noinline)) unsigned crowded(int rounds) {
  unsigned sum = 1;
  EACH(LOAD)
  while (rounds--) {
    EACH(STIR)
    sum += choose(sum);
  }
  return sum;
}

int main(void) {
  printf("%u\n", crowded(50));
  return 0;
}
