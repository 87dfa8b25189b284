/* Inlining, variables that change places, a jump table, several exits and a second code section. */
extern int consume(int);
extern void fill(int *, int);
int total;
__attribute__((common)) int shared;
__attribute__((visibility("hidden"))) char zeroed[4096];

static inline __attribute__((always_inline)) int mix(int left, int right) {
  int product = left * right;
  if (product > 100)
    product = consume(product) ^ left;
  return product + right;
}

static inline __attribute__((always_inline)) int twice(int value) {
  int first = mix(value, total);
  return mix(first, value + 3);
}

int leaf(const int *values, int count) {
  int sum = 0;
  for (int index = 0; index < count; index++) {
    int square = values[index] * values[index];
    sum += square >> (index & 3);
  }
  return sum;
}

int choose(int kind, int value) {
  switch (kind) {
  case 0: return twice(value);
  case 1: return consume(value) + 1;
  case 2: value *= 7; break;
  case 3: value = mix(value, shared); break;
  case 4: return zeroed[value];
  case 5: value -= consume(kind); break;
  }
  return consume(value) - kind;
}

#define ROUND(n) value = (value << n) ^ (value >> (n + 1)) ^ values[n];

/* One line that is too long for a special opcode. */
int long_line(int value, const volatile int *values) {
#define ROUNDS ROUND(1) ROUND(2) ROUND(3) ROUND(4) ROUND(5) ROUND(6) ROUND(7) ROUND(8)
  ROUNDS
  return value;
}

__attribute__((section(".text.elsewhere"))) int framed(int count) {
  int values[count];
  fill(values, count);
  for (int index = 0; index < count; index++)
    total += twice(values[index]);
  return leaf(values, count);
}
