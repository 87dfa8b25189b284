// Hooks that call out, and so change every register that they may.
#include <memloom.h>
#include <stdio.h>

static char text[32];
void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  if (value % 64 == 1)
    snprintf(text, sizeof text, "%p", address);
}
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  text[31] ^= value;
}
