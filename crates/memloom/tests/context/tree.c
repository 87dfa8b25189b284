/* Under call-path: recursion, inlining and indirect calls. It prints the path of its last leaf. */
#include <memloom.h>
#include <stdio.h>

#ifdef BITS
ML_CALL_PATH_BITS(BITS);
#endif

static volatile uintptr_t last;
static volatile int visits;
static void walk(int depth);
static void (*volatile again)(int) = walk;

void leaf(void) { last = ml_context(); }

static inline __attribute__((always_inline)) void left(int depth) {
  walk(depth - 1);
  visits++;
}

static void right(int depth) {
  again(depth - 2);
  visits++;
}

static void walk(int depth) {
  if (depth <= 0)
    leaf();
  else
    left(depth), visits++,
    right(depth);
  visits++;
}

int main(void) {
  walk(9);
  uintptr_t path = last;
  printf("%#lx\n", (unsigned long)path);
  for (const ml_site *call; (call = ml_call_path_pop(&path));)
    for (; call; call = ml_inlined_at(call))
      printf("  %s at %s:%u\n", call->function, call->file, (unsigned)call->line);
}
