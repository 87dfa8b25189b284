/* A policy whose hooks call the C library and the program. */
#include <errno.h>
#include <memloom.h>
#include <stdio.h>
#include <stdlib.h>

extern volatile int watched;
void called_by_hook(uint64_t value);

static _Thread_local volatile int depth;
static _Atomic unsigned long seen;

static void watch(const void *address, uint64_t value) {
  if (depth)
    abort();
  if (address != &watched)
    return;
  depth++;
  seen++;
  errno = 0;
  if (strtol("99999999999999999999999", NULL, 10) && errno == ERANGE && value == 1)
    printf("the hook saw %d\n", (int)value);
  depth--;
  called_by_hook(value);
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { watch(address, 0); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { watch(address, value); }

unsigned long take_seen(void) { return __c11_atomic_exchange(&seen, 0, __ATOMIC_SEQ_CST); }
