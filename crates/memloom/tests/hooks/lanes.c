/* Prints the accesses of avx512.ll. */
#include <memloom.h>
#include <stdio.h>
#include <stdlib.h>

int numbers[64];

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  printf("r%d+%d ", (int)((char *)address - (char *)numbers), (int)size);
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  printf("w%d+%d=%d ", (int)((char *)address - (char *)numbers), (int)size, (int)value);
  if (value == 99)
    exit(0);
}
