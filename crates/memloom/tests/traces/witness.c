/* Prints each access as the hooks receive it, to compare a trace with. */
#include <memloom.h>
#include <stdio.h>
#include <unistd.h>

static void print(const char *kind, const void *address, size_t size, uint64_t value, const ml_site *site) {
  char line[300];
  int length = snprintf(line, sizeof line, "%s %lx %u %lx%08lx %lx %lx%08lx %s:%u:%u %s %u %u\n", kind,
                        (unsigned long)address, (unsigned)size, (unsigned long)(value >> 32),
                        (unsigned long)(uint32_t)value, (unsigned long)ml_context(),
                        (unsigned long)(site->id >> 32), (unsigned long)(uint32_t)site->id, site->file,
                        (unsigned)site->line, site->column, site->function, site->origin, site->flags);
  if (write(1, line, (size_t)length) != length)
    _exit(2);
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  print("load", address, size, value, site);
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  print("store", address, size, value, site);
}
