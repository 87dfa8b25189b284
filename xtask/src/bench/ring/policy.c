#include "ring.h"
#include <memloom.h>

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { record(address); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { record(address); }
