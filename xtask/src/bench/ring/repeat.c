/* Runs a workload again and again, and prints the CPU time and the accesses of its best round. */
#include <stdio.h>
#include <time.h>

int __real_main(void);
__attribute__((weak)) size_t ring_count(void);

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int __wrap_main(void) {
  double best = 1e9;
  size_t accesses = 0;
  for (int round = 0; round < 5 || seconds() < 0.2; round++) {
    size_t before = ring_count ? ring_count() : 0;
    double start = seconds();
    if (__real_main() != 0)
      return 1;
    double taken = seconds() - start;
    if (taken < best)
      best = taken, accesses = ring_count ? ring_count() - before : 0;
    /* Only the first round's output is compared. */
    if (round == 0 && !freopen("/dev/null", "w", stdout))
      return 1;
  }
  fprintf(stderr, "%.9f %zu\n", best, accesses);
  return 0;
}
