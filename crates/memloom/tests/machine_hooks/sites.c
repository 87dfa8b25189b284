/* Prints the sites of the stores to one array, and how many accesses each origin made. */
#include <errno.h>
#include <memloom.h>
#include <stdio.h>

extern volatile int mark;
static unsigned counts[16];

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { counts[site->origin]++; }

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  counts[site->origin]++;
  errno = EDOM;
  if (address == &mark)
    printf("%s:%u:%u %s, flags %u, %.1f, id %llx\n", site->file, (unsigned)site->line, site->column, site->function,
           site->flags, size * 0.5, (unsigned long long)site->id);
}

__attribute__((destructor)) static void print(void) {
  printf("origins");
  for (int origin = 0; origin < 16; origin++)
    if (counts[origin])
      printf(" %d", origin);
  printf("\n");
}
