/* Counts in variables that can stay in registers. */
#include <memloom.h>

#ifndef QUALIFIER
#define QUALIFIER
#endif
static QUALIFIER unsigned long loads, stores;

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { loads++; }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { stores++; }

/* The stores since the last call. */
unsigned long take_stores(void) {
  unsigned long taken = stores;
  stores = 0;
  return taken;
}

unsigned long all_loads(void) { return loads; }
