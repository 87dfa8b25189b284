/* Ends the program if the value that a load hook gets is not what memory holds. */
#include <memloom.h>
#include <string.h>
#include <unistd.h>

static uint64_t stored;

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  uint64_t held = 0;
  memcpy(&held, address, size);
  if (held != value)
    _exit(3);
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { stored += size; }

__attribute__((destructor)) static void check(void) {
  if (!stored)
    _exit(4);
}
