/* Leads the hooks of calling.c back into hooked code, in each way that it can. */
#include <assert.h>
#include <errno.h>
#include <memloom.h>
#include <setjmp.h>
#include <stdlib.h>

enum { PRINT = 1, JUMP, INTERRUPT, WAIT, NOTHING };

unsigned long take_seen(void);
volatile int watched;
static jmp_buf back;

#if __linux__
#include <pthread.h>
#include <signal.h>
#include <string.h>

/* printf gets its buffer from here. */
static _Alignas(16) char heap[1 << 22];
static _Atomic size_t used;
static _Atomic int allocations;

void *malloc(size_t size) {
  allocations++;
  return heap + __c11_atomic_fetch_add(&used, (size + 31) & -16, __ATOMIC_RELAXED);
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *old) {}

static void on_signal(int number) { watched = NOTHING; }
static void interrupt(void) { signal(SIGUSR1, on_signal), raise(SIGUSR1); }

static void *work(void *nothing) {
  for (int round = 0; round < 1000; round++)
    watched = NOTHING;
  return nothing;
}

static void wait_for_threads(void) {
  pthread_t threads[3];
  for (int index = 0; index < 3; index++)
    pthread_create(&threads[index], NULL, work, NULL);
  for (int index = 0; index < 3; index++)
    pthread_join(threads[index], NULL);
}
#else
#define SOFTWARE_INTERRUPT (*(volatile uint32_t *)0x2000000)

__attribute__((interrupt, aligned(4))) static void on_interrupt(void) {
  SOFTWARE_INTERRUPT = 0;
  watched = NOTHING;
}
static void interrupt(void) { SOFTWARE_INTERRUPT = 1; }
static void wait_for_threads(void) {}
#endif

void called_by_hook(uint64_t value) {
  (void)watched;
  if (value == JUMP)
    longjmp(back, 1);
  if (value == INTERRUPT)
    interrupt();
  if (value == WAIT)
    wait_for_threads();
}

int main(void) {
#if !__linux__
  __asm__ volatile("csrw mtvec, %0; csrs mie, 8; csrs mstatus, 8" : : "r"(on_interrupt));
#endif
  *(volatile int *)&errno = EDOM;
  watched = PRINT;
  assert(*(volatile int *)&errno == EDOM && take_seen() == 1);

  if (!setjmp(back))
    watched = JUMP, abort();
  watched = NOTHING;
  assert(take_seen() == 2);

  watched = INTERRUPT;
#if __linux__
  assert(allocations > 0 && take_seen() == 1);
  /* One thread's hook holds up no other's. */
  watched = WAIT;
  assert(take_seen() == 3001);
#else
  /* The interrupt has waited for the hook, so its store is seen too. */
  while (SOFTWARE_INTERRUPT)
    ;
  assert(take_seen() == 2);
#endif
}
