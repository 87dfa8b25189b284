/* Some random programs store nothing, and reread.c would take that for missing hooks. */
static volatile int one_store;

__attribute__((constructor)) static void make_one_store(void) { one_store = 1; }
