/* A policy whose hooks run between the setting of the registers and the call. */
#include <memloom.h>

uint64_t total;

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { total += value; }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { total += size; }
