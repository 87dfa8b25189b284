/* A policy that prints each tagged access. */
#include <memloom.h>
#include <stdio.h>

ML_CARRY("my.level");

static void print(const char *kind, size_t size, uint64_t value, const ml_site *site) {
  if (site->tag[0])
    printf("%s %s %d %d%s\n", kind, site->tag, (int)size, (int)value, site->flags & ML_SITE_VOLATILE ? " volatile" : "");
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { print("load", size, value, site); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { print("store", size, value, site); }
