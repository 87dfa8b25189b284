/* The policy's count is right wherever control goes, and in a library that is loaded later. */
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

int main(int, char **arguments) {
  take_stores();
  ring.value = 1, walk(&ring, 10, &last), last = 2;
  assert(take_stores() == 13);

  node *volatile at = &ring;
  unsigned long before = all_loads();
  int sum = value_behind(at) + *(volatile int *)&last;
  assert(sum == 3 && all_loads() - before == 4);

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
