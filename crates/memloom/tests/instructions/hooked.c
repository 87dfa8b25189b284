/* The hooks print what `work` does to `data`. */
#include <memloom.h>
#include <stdio.h>

extern struct data { uint32_t word; short halves[2]; int8_t byte; } data;

#ifdef __ML_POLICY
static void show(const char *what, const void *address, size_t size, uint64_t value, const ml_site *site) {
  size_t offset = (uintptr_t)address - (uintptr_t)&data;
  if (offset < sizeof data && site->line > 20)
    printf("%s %zu+%zu %x line %u\n", what, offset, size, (unsigned)value, (unsigned)site->line);
}
void ml_on_load(const void *at, size_t size, uint64_t value, const ml_site *site) { show("load", at, size, value, site); }
void ml_on_store(const void *at, size_t size, uint64_t value, const ml_site *site) { show("store", at, size, value, site); }

static int load_byte(const int8_t *at) { return *at; }
ML_INSTRUCTION(load_byte, ML_I(0x7b, 2));
static void store_word(uint32_t *at, uint32_t value) { *at = value; }
ML_INSTRUCTION(store_word, ML_S(0x7b, 3));
#else
struct data data = {0, {1, -2}, -3};

__attribute__((noinline)) void work(struct data *p) {
  p->halves[1] += 5;
  __builtin_ml_store_word(&p->word, __builtin_ml_load_byte(&p->byte));
  __builtin_ml_store_word(&p->word, 0);
}

int main(void) { work(&data); }
#endif
