/* Calls a `before_` function with the address of each thing that it is about to read. */
#include "../programs/parts/test.h"
#include <memloom.h>
#include <setjmp.h>
#include <unistd.h>

#define STOP(name) NOINLINE void before_##name(const volatile void *at) { __asm__ volatile("" : : "r"(at) : "memory"); }
STOP(global) STOP(constant) STOP(heap) STOP(host) STOP(string) STOP(byte) STOP(atomic)
STOP(volatile_local) STOP(volatile_member) STOP(volatile_cast)
STOP(volatile_object) STOP(volatile_static) STOP(plain_object)

int balance = 1000, cast = 5, counter = 6, spare = 7;
const int primes[] = {2, 3, 5, 7};
_Alignas(4) signed char bytes[4] = {-1, 2, 3, 4};
struct { int ordinary; volatile int member; } partly = {1, 2};
volatile int volatile_object = 3;
ML_PLAIN int plain_object = 4;
unsigned numbers[40];

NOINLINE int read_int(const int *at) { return *at; }
NOINLINE int read_byte(const signed char *at) { return *at; }
NOINLINE int read_volatile(const volatile int *at) { return *at; }
NOINLINE int add_atomically(int *at) { return __atomic_fetch_add(at, 1, __ATOMIC_SEQ_CST); }
NOINLINE int ninth(int a, int b, int c, int d, int e, int f, int g, int h, int i) { return a + i; }
NOINLINE int calls(void) { return read_int(OPAQUE(&primes[0])) + 1; }

NOINLINE unsigned spills(unsigned rounds) {
#define LOAD(n) unsigned v##n = numbers[n] + n;
#define STIR(n) last = v##n += last ^ v##n >> 3;
  unsigned last = 1;
  FORTY(LOAD)
  while (rounds--) {
    FORTY(STIR)
  }
  return last;
}

jmp_buf recovery;

#ifdef HANDLER
void ml_on_fault(uintptr_t address, uintptr_t pc) {
  fprintf(stderr, "handled %#lx\n", (unsigned long)address);
  CHECK(pc - (uintptr_t)read_int < 64);
  HANDLER;
}
#endif

int main(void) {
  if (setjmp(recovery))
    balance = 0;
  before_global(&balance), SHOW(read_int(OPAQUE(&balance)));
  before_constant(primes + 2), SHOW(read_int(OPAQUE(primes + 2)));
  char *text = strdup(OPAQUE(&"12345678"[0]));
  before_heap(text), SHOW(strtol(text, NULL, 16));
  before_host(text + 4), write(STDOUT_FILENO, text, 8);
  static _Alignas(4) char words[] = "four\2 words";
  before_string(words + 4), SHOW(strlen(OPAQUE(&words[0])));
  before_byte(bytes), SHOW(read_byte(OPAQUE(&bytes[0])));
  before_atomic(&counter), SHOW(add_atomically(OPAQUE(&counter)));
  volatile int local = 1;
  static volatile int volatile_static = 2;
  before_volatile_local(&local), SHOW(local);
  before_volatile_member(&partly.member), SHOW(partly.member);
  before_volatile_cast(&cast), SHOW(read_volatile(OPAQUE(&cast)));
  before_volatile_object(&volatile_object), SHOW(volatile_object);
  before_volatile_static(&volatile_static), SHOW(read_volatile(OPAQUE(&volatile_static)));
  before_plain_object(&plain_object), SHOW(read_int(OPAQUE(&plain_object)));
  SHOW(OPAQUE(&ninth)(1, 2, 3, 4, 5, 6, 7, 8, 9) + calls() + spills(OPAQUE(3)));
}
