/* Each kind of call and of entry. A function's parameter `own` is what it should have received. */
#include "check.h"
#include <setjmp.h>
#include <stdarg.h>

#define TEXT(name) #name
#define NAME(name) TEXT(name)

#ifdef __x86_64__
typedef __float128 soft;
#else
typedef long double soft;
#endif

static void (*volatile pointer)(void) = probe;
static void (*volatile variadic_pointer)(int, ...) = probe_variadic;
static uintptr_t (*volatile other_pointer)(void) = other;
static volatile int yes = 1, length = 100;
static volatile soft factor = 3, product;
static volatile uintptr_t noted;
__attribute__((used)) char from[100], to[100];
void absent(void) __attribute__((weak));

enum { TAIL = __LINE__ + 1 };
APART void tail(void) { probe(); }
APART void indirect_tail(void) { pointer(); }
APART void variadic_tail(void) { variadic_pointer(1, 2, 3, 4, 5, 6); }
APART void library_tail(void) { __builtin_memcpy(to, from, length); }

static uintptr_t local(void) { return ml_context(); }
static uintptr_t local_alias(void) __attribute__((alias("local")));
static uintptr_t depth(int more) { return more ? depth(more - 1) : ml_context(); }

APART static void kinds(uintptr_t own) {
  EQUAL(ml_context(), own);
  SEES(probe(), NEXT(own));
  SEES(pointer(), NEXT(own));
  SEES(probe_variadic(3, 1.5, 2L, "three"), NEXT(own));
  SEES(variadic_pointer(9, 1, 2, 3, 4, 5, 6, 7, 8, 9.5), NEXT(own));
  SEES(tail(), NEXT(own) * 1000 + TAIL);
  SEES(indirect_tail(), NEXT(own) * 1000 + TAIL + 1);
  SEES(variadic_tail(), NEXT(own) * 1000 + TAIL + 2);
  SEES(library_tail(), NEXT(own) * 1000 + TAIL + 3);
  SEES(__builtin_memcpy(to, from, length), NEXT(own));
  SEES(product = factor * factor, NEXT(own));
  EQUAL(local(), NEXT(own));
  EQUAL(local_alias(), NEXT(own));
  EQUAL(other(), NEXT(own));
  EQUAL(other_pointer(), NEXT(own));
  EQUAL(other_weak(), NEXT(own));
  EQUAL(other_alias(), NEXT(own));
  EQUAL(depth(yes), NEXT(own) * 1000 + TAIL + 7);
  if (yes)
    seen = -1, probe_variadic(__LINE__), noted = NEXT(own);
  else
    seen = -1, probe_variadic(__LINE__), noted = NEXT(own);
  EQUAL(seen, noted);
  if (absent)
    absent();
  EQUAL(ml_context(), own);
}

APART static long many(uintptr_t own, long a, long b, long c, long d, long e, long f, long g, long h, long i,
                       long j, long k, long l) {
  SEES(probe(), NEXT(own));
  return a + b + c + d + e + f + g + h + i + j + k + l;
}

APART long sum(uintptr_t own, int count, ...) {
  va_list list;
  va_start(list, count);
  long total = 0;
  while (count--)
    total += (long)va_arg(list, double);
  va_end(list);
  SEES(probe(), NEXT(own));
  return total;
}

APART void shrink_wrapped(uintptr_t own, int goes_on) {
  if (__builtin_expect(!goes_on, 1))
    return;
  SEES(probe(), NEXT(own));
  SEES(probe(), NEXT(own));
}

APART void large_frame(uintptr_t own) {
  _Alignas(256) volatile char bytes[40000];
  bytes[length] = 1;
  SEES(probe(), NEXT(own));
}

APART void variable_frame(uintptr_t own) {
  volatile char bytes[length];
  bytes[1] = 1;
  SEES(probe(), NEXT(own));
}

/* All on one line, so that the outliner finds equal code. */
#define REPEATED(name)                                                                             \
  APART void name(uintptr_t own) {                                                                 \
    noted = 1, noted = 2, noted = 3, noted = 4;                                                    \
    SEES(probe(), NEXT(own));                                                                      \
    noted = __COUNTER__;                                                                           \
  }
REPEATED(first) REPEATED(second) REPEATED(third)

static jmp_buf place;
APART static void leap(void) { probe(), longjmp(place, 1); }

APART static void jumps(uintptr_t own) {
  if (!setjmp(place))
    leap();
  EQUAL(ml_context(), own);
  SEES(probe(), NEXT(own));
}

/* The loop has a value for every register that the allocator may use. */
#define FOUR(do, n) do(n##0) do(n##1) do(n##2) do(n##3)
#if defined __riscv_e
#define EACH(do) FOUR(do, 1) FOUR(do, 2) do(30) do(31) do(32)
#elif defined __x86_64__
#define EACH(do) FOUR(do, 1) FOUR(do, 2) FOUR(do, 3) do(40) do(41)
#else
#define MOST(do) FOUR(do, 1) FOUR(do, 2) FOUR(do, 3) FOUR(do, 4) FOUR(do, 5) FOUR(do, 6) do(70) do(71) do(72)
#ifdef __riscv
#define EACH(do) MOST(do)
#else
#define EACH(do) MOST(do) do(73) do(80)
#endif
#endif
#if defined __x86_64__
#define SAMPLE "movq %%" NAME(REGISTER) ", %0"
#elif defined __aarch64__
#define SAMPLE "str " NAME(REGISTER) ", %0"
#elif __riscv_xlen == 64
#define SAMPLE "sd " NAME(REGISTER) ", %0"
#else
#define SAMPLE "sw " NAME(REGISTER) ", %0"
#endif

APART static void pressure(uintptr_t own) {
#define DECLARE(n) uintptr_t value##n = n + yes;
#define STEP(n) value##n = value##n * 3 + round;
#define OPERAND(n) , "r"(value##n)
#define COUNT(n) +(sample == value##n)
  EACH(DECLARE)
  for (int round = 0; round < length / 25; round++) {
    uintptr_t sample;
    SEES(probe(), NEXT(own));
    EACH(STEP)
    __asm__ volatile(SAMPLE : "=m"(sample) : "i"(0) EACH(OPERAND));
    EQUAL(EACH(COUNT), 1);
    SEES(probe(), NEXT(own));
  }
}

static void entered(void) {
  EQUAL(ml_context(), 0);
  SEES(probe(), NEXT(0));
  noted = 77;
}

static int compare(const void *a, const void *b) {
  EQUAL(ml_context(), 0);
  return noted++, 0;
}

static volatile uintptr_t in_constructor = -1;
__attribute__((constructor)) static void construct(void) { in_constructor = ml_context(); }

#ifdef __linux__
#include <pthread.h>
#include <signal.h>

static void *thread(void *unused) { return (void *)ml_context(); }
static void handle(int signal) { noted = ml_context(), noted += other() - NEXT(0); }

static void enter_by_system(void) {
  pthread_t id;
  void *result = &id;
  pthread_create(&id, NULL, thread, NULL), pthread_join(id, &result);
  EQUAL((uintptr_t)result, 0);
  signal(SIGUSR1, handle), raise(SIGUSR1);
  EQUAL(noted, 0);
}
#else
__attribute__((interrupt("machine"), aligned(4))) static void handle(void) {
  noted = ml_context(), noted += other() - NEXT(0);
  *(volatile uint32_t *)0x02000000 = 0;
}

/* A software interrupt comes as soon as it is allowed, and must leave the register alone. */
static void enter_by_system(void) {
  register uintptr_t held __asm__(NAME(REGISTER));
  uintptr_t old;
  __asm__ volatile("csrrw %0, mtvec, %1; csrsi mie, 8" : "=r"(old) : "r"(handle));
  *(volatile uint32_t *)0x02000000 = 1;
  held = 12345;
  __asm__ volatile("csrsi mstatus, 8; j 1f; 1: csrci mstatus, 8" : "+r"(held) : : "memory");
  uintptr_t behind = held;
  __asm__ volatile("csrw mtvec, %0" : : "r"(old));
  EQUAL(behind, 12345);
  EQUAL(noted, 0);
}
#endif

APART static void entries(void) {
  EQUAL(in_constructor, 0);
  uintptr_t left = call_from_outside(entered);
  EQUAL(noted, 77);
#ifdef CALLEE_SAVED
  EQUAL(left, 12345);
#endif
  qsort(from, 2, 1, compare);
  EQUAL(noted > 77, 1);
  enter_by_system();
}

int main(void) {
  EQUAL(ml_context(), 0);
  kinds(NEXT(0));
  long y = yes;
  EQUAL(many(NEXT(0), y, y + 1, y + 2, y + 3, y + 4, y + 5, y + 6, y + 7, y + 8, y + 9, y + 10, y + 11), 78);
  EQUAL(sum(NEXT(0), 2, 3.0, 4.0), 7);
  shrink_wrapped(NEXT(0), yes);
  large_frame(NEXT(0));
  variable_frame(NEXT(0));
  first(NEXT(0)), second(NEXT(0)), third(NEXT(0));
  jumps(NEXT(0));
  pressure(NEXT(0));
  entries();
  puts("done");
}
