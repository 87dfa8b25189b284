/* Prints all accesses at the end. */
#include <memloom.h>
#include <stdio.h>

#ifndef HOW
#define HOW
#endif

static struct entry {
  const void *address;
  uint32_t kind, value;
} entries[20000], *next = entries;

HOW void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  *next++ = (struct entry){address, size, value};
}

HOW void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  *next++ = (struct entry){address, size + 16, value};
}

__attribute__((destructor)) static void print(void) {
  for (struct entry *each = entries; each != next; each++)
    printf("%s %lx %u %x\n", each->kind & 16 ? "store" : "load", (unsigned long)each->address,
           (unsigned)each->kind & 15, (unsigned)each->value);
}
