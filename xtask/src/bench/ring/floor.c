/* Less than any ring does. */
#include <memloom.h>

static const void *volatile latest;

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { latest = address; }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { latest = address; }
