/* Prints each site that it gets. */
#include <memloom.h>
#include <stdio.h>

static void list(const char *what, const ml_site *site) {
  printf("%s %s %s:%d:%d %08x%08x\n", what, site->function, site->file, (int)site->line, site->column,
         (unsigned)(site->id >> 32), (unsigned)site->id);
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { list("load", site); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { list("store", site); }
