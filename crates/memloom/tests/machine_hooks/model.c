/* Keeps a model of memory from the stores alone, and ends the program if a load disagrees with it. */
#include <memloom.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 1 << 16 };
static struct {
  uint32_t address;
  uint16_t epoch;
  uint8_t byte;
} cells[CELLS];
static uint16_t epoch;
static unsigned predicted;

/* The host writes memory too, and no instruction shows that. */
static int is_modelled(const void *address, const ml_site *site) {
  if (site->origin == ML_ORIGIN_LIBRARY && site->function[0] == 's' && !strncmp(site->function, "sys_semihost", 12))
    return epoch++, 0;
  return (uintptr_t)address >= 0x80000000;
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  if (is_modelled(address, site))
    for (uint32_t at = (uintptr_t)address; size--; at++, value >>= 8)
      cells[at % CELLS].address = at, cells[at % CELLS].epoch = epoch, cells[at % CELLS].byte = value;
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  if (!is_modelled(address, site))
    return;
  for (uint32_t at = (uintptr_t)address; size--; at++, value >>= 8) {
    if (cells[at % CELLS].address != at || cells[at % CELLS].epoch != epoch)
      continue;
    if (cells[at % CELLS].byte != (uint8_t)value) {
      printf("%s:%u: %s loads %#x from %#x, but %#x was stored\n", site->file, (unsigned)site->line, site->function,
             (uint8_t)value, (unsigned)at, cells[at % CELLS].byte);
      _exit(3);
    }
    predicted++;
  }
}

__attribute__((destructor)) static void check(void) {
  if (!predicted)
    puts("the model predicted nothing");
}
