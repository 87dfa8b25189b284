// A timer interrupts code that has two windows, one in CSRs and one in ordinary registers, while
// that code and the C library call each other. The handler shares the first and has its own second.
#include "../programs/parts/test.h"
#include <memloom.h>

#define TIME (*(volatile uint64_t *)0x200bff8)
#define COMPARE (*(volatile uint64_t *)0x2004000)
enum { TIMER = 0x80, ENABLED = 8, TICKS = 60 };

struct shared { volatile ml_word ticks, mirror; ml_word rounds; } shared;
struct own { ml_word words[10]; };

NOINLINE static void count(struct own *own ML_WINDOW("bank")) {
  for (int i = 0; i < 10; i++)
    own->words[i] += i;
}

NOINLINE static void check_own_window(ml_word start) {
  struct own own;
  for (int i = 0; i < 10; i++)
    own.words[i] = start;
  ml_window_load("bank", &own, sizeof own);
  count(&own);
  ml_window_store("bank", &own, sizeof own);
  for (int i = 0; i < 10; i++)
    CHECK(own.words[i] == start + i);
}

static ml_word tick(struct shared *shared ML_WINDOW("csr")) {
  shared->mirror = ~++shared->ticks;
  return shared->ticks;
}

__attribute__((interrupt("machine"), aligned(4))) static void on_timer(void) {
  ml_word ticks = tick(&shared);
  check_own_window(ticks);
  COMPARE = TIME + 20 + ticks % 23;
  if (ticks == TICKS)
    __asm__ volatile("csrc mie, %0" : : "r"(TIMER));
}

static int compare(const void *a, const void *b) {
  check_own_window(*(const int *)a);
  return *(const int *)a - *(const int *)b;
}

NOINLINE static void work(struct shared *shared ML_WINDOW("csr"), struct own *own ML_WINDOW("bank")) {
  while (shared->ticks < TICKS) {
    int numbers[9] = {9, 2, 7, 4, 5, 6, 3, 8, 1};
    own->words[0]++;
    qsort(numbers, 9, sizeof *numbers, compare);
    CHECK(numbers[0] == 1 && numbers[8] == 9);
    count(own);
    shared->rounds++;
  }
  CHECK(shared->mirror == ~(ml_word)TICKS && own->words[0] == shared->rounds);
}

int main(void) {
  static struct own own;
  ml_window_load("csr", &shared, sizeof shared);
  ml_window_load("bank", &own, sizeof own);
  COMPARE = TIME + 2;
  __asm__ volatile("csrw mtvec, %0\ncsrs mie, %1\ncsrs mstatus, %2"
                   : : "r"(on_timer), "r"(TIMER), "r"(ENABLED) : "memory");
  work(&shared, &own);
  ml_window_store("bank", &own, sizeof own);
  ml_window_store("csr", &shared, sizeof shared);
  for (int i = 1; i < 10; i++)
    CHECK(own.words[i] == i * shared.rounds);
  CHECK(shared.rounds > 1);
  SHOW(shared.ticks);
}
