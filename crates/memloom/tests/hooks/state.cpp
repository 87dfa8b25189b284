/* The policy's count is right wherever control goes, and in a library that is loaded later. */
#include "model.h"
#include <assert.h>
#include <dlfcn.h>
#include <memloom.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

struct node {
  node *next;
  int value;
} ring = {&ring, 0};

extern "C" void walk(node *, int count, int *last);
extern "C" unsigned long take_stores();

int last;
static sigjmp_buf back;

static void on_fault(int) {
  /* The faulting store may not have been counted in memory yet, but the loop's have. */
  assert(take_stores() - 1000 <= 1);
  walk(&ring, 4, &last);
  siglongjmp(back, 1);
}

/* Though it only reads, it changes the count. */
[[gnu::noinline, gnu::pure]] static int value_behind(node *at) { return at->next->value; }

[[gnu::noinline]] static void walk_and_throw() {
  walk(&ring, 9, &last);
  throw nullptr;
}

extern "C" unsigned long all_loads();

/* Only code generation calls these two. */
extern "C" [[gnu::noinline]] double sin(double) noexcept { return last = 6; }
extern "C" [[gnu::noinline]] __int128 __divti3(__int128, __int128) { return last = 7; }

[[gnu::noinline]] void compute(double *real, __int128 *wide, int *other) {
  *other = 1;
  *real = __builtin_elementwise_sin(*real);
  *wide /= *other + *wide;
}

int main(int, char **arguments) {
  take_stores();
  ring.value = 1, walk(&ring, 10, &last), last = 2;
  assert(take_stores() == 13);

  node *volatile at = &ring;
  unsigned long before = all_loads();
  int sum = value_behind(at) + *(volatile int *)&last;
  assert(sum == 3 && all_loads() - before == 4);

  static double real = 1;
  static __int128 wide = 1;
  compute(OPAQUE(&real), OPAQUE(&wide), OPAQUE(&ring.value));
  assert(take_stores() == 5 && real == 6 && wide == 7);

  int *forbidden = (int *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, on_fault);
  if (!sigsetjmp(back, 1))
    take_stores(), walk(&ring, 1000, forbidden), assert(false);
  last = 3;
  assert(take_stores() == 6);

  try {
    last = 4, walk_and_throw();
  } catch (...) {
    last = 5;
  }
  assert(take_stores() == 1 + 10 + 1 + 1);

  auto in_library = (decltype(&walk))dlsym(dlopen(arguments[1], RTLD_NOW), "walk");
  assert(in_library && in_library != walk);
  walk(&ring, 2, &last), in_library(&ring, 20, &last);
  assert(take_stores() == 24);
}
