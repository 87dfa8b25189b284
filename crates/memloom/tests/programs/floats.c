// Floating-point accesses keep every bit, wherever they reach, and agree with integer ones.
//! build: $TARGETS
//! build: $SHARED => outlined
//! build: -O2 -march=rv32imafdc -mabi=ilp32 --policy=policies/table.c
//! build: -O2 -march=rv32imafc --policy={duplicate|policies/table.c}
//! build: -O2 -march={rv32imafdc|rv64imafdc} --policy={policies/table.c|counter|address}
#include "parts/test.h"
#include <math.h>
#include <memloom.h>
#include <setjmp.h>
#include <stdarg.h>

/* The far members lie where an offset, or twice it, no longer fits an instruction. */
struct numbers { float single; double twice; char gap[1000]; double beyond[129]; float last; };
struct numbers protected;
ML_PLAIN struct numbers plain;
static const uint64_t patterns[] = {0, 1ull << 63, 0x7ff4000012345678, 0xfff8000000000001, 1, 0x400921fb54442d18};

NOINLINE void move(struct numbers *to, const double *twice, const float *single) {
  to->twice = *twice, to->single = *single;
  OPAQUE(to)->beyond[1] = to->twice * 1.5, OPAQUE(to)->beyond[128] = to->twice - 1;
  OPAQUE(to)->last = to->single + 2;
  ((volatile struct numbers *)OPAQUE(to))->beyond[2] = *(volatile double *)&to->beyond[128] / 3;
}

NOINLINE double sum(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  double total = 0;
  while (count--)
    total = total * 0.5 + va_arg(arguments, double);
  va_end(arguments);
  return total;
}

#define DECLARE(n) double value##n = from[n % 5] + n;
#define USE(n) total = total * 0.75 + value##n;
NOINLINE double spill(const double *from) {
  FORTY(DECLARE)
  double total = sum(1, from[0]);
  FORTY(USE)
  return total;
}

static jmp_buf place;
NOINLINE void leave(void) { longjmp(place, 1); }

int main(void) {
  static struct numbers on_stack_copy;
  for (unsigned at = 0; at < sizeof patterns / sizeof *patterns; at++) {
    struct numbers on_stack = on_stack_copy, *targets[] = {&protected, &plain, &on_stack};
    union { uint64_t bits; double twice; float singles[2]; } source = {patterns[at]};
    for (int target = 0; target < 3; target++) {
      move(targets[target], &OPAQUE(&source)->twice, &source.singles[1]);
      CHECK(memcmp(&targets[target]->twice, &patterns[at], 8) == 0);
      CHECK(memcmp(&targets[target]->single, &source.singles[1], 4) == 0);
      if (!isnan(source.twice))
        SHOW(digest(targets[target], sizeof protected));
    }
  }
  const double inputs[] = {0.25, -3, 1e10, 7.5, 1e-3};
  volatile double kept = spill(OPAQUE(&inputs[0]));
  if (!setjmp(place))
    leave();
  printf("%.9g %.9g %.6g\n", kept, sum(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.), sin(kept) + expf(OPAQUE(2)));
}
