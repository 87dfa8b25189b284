// Accesses where few registers are free, or none, and calls off the usual convention.
//! build: $SWEEP
//! build: -O2 -mllvm -enable-ipra --policy={duplicate|policies/address.c}
//! build: -O2 -g --policy={duplicate|policies/address.c} => emergency-spill
//! build: $HOOKED
#include "parts/test.h"

#define EACH(f) f(1) f(5) f(6) f(7) f(9) f(10) f(11) f(12) f(13) f(14) f(15) f(16) f(17) f(18) \
  f(19) f(20) f(21) f(22) f(23) f(24) f(25) f(26) f(27) f(28) f(29) f(30)
#define DEFINE(n) unsigned r##n; __asm__ volatile("li %0, " #n : "=r"(r##n));
#define USE(n) __asm__ volatile("add %0, %0, %1\nslli %1, %0, 1" : "+r"(sum), "+r"(r##n));

struct { unsigned word; short half; char byte; } data = {1000, -2000, 30};

NOINLINE unsigned crowded(__typeof__(data) *pointer) {
  unsigned sum = OPAQUE(0);
  EACH(DEFINE)
  __asm__ volatile("" : : : "memory");
  pointer->word += r5, pointer->half += r6, pointer->byte += r7;
  ((volatile __typeof__(data) *)pointer)->half += r9;
  __asm__ volatile("" : : : "memory");
  EACH(USE)
  return sum + pointer->word + pointer->half + pointer->byte;
}

/* Static, so that the optimiser gives it the fast convention, with arguments in t3 to t6. */
#define PARAMETER(n) , unsigned p##n
#define ARGUMENT(n) , OPAQUE(n + seed)
#define MIX(n) *OPAQUE(&data.word) += p##n * n;
static NOINLINE long long many_arguments(int first EACH(PARAMETER)) {
  EACH(MIX)
  return (long long)data.word << 20 | first;
}

typedef unsigned vector __attribute__((vector_size(8)));
static NOINLINE vector two_results(vector *from) { return from[0] + from[1]; }

/* With interprocedural allocation, its caller keeps values in the registers that it leaves alone. */
static NOINLINE void preserving(unsigned *to) { to[0] += data.half; }

NOINLINE unsigned around_preserving(unsigned seed) {
  unsigned sum = seed;
  EACH(DEFINE)
  preserving(OPAQUE(&data.word));
  EACH(USE)
  return sum + data.word;
}

int main(void) {
  SHOW(crowded(OPAQUE(&data)));
  for (int seed = 0; seed < 2; seed++)
    SHOW(many_arguments(seed EACH(ARGUMENT)) >> 10);
  vector results = two_results(OPAQUE(&((vector[]){{1, 2}, {30, 40}})[0]));
  SHOW(results[0] * results[1]);
  SHOW(around_preserving(3));
}
