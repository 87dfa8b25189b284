/* Under watch.c. */
#include <memloom.h>
#include <string.h>

uint32_t key ML_TAG("key") = 5, words[8] = {1, 0, 2, 0};

__attribute__((noinline)) void work(uint32_t *p) {
  ML_TAGGED("out", p)[7] = *ML_TAGGED("in", &key) + 1;
  memcpy(ML_TAGGED("to", p + 4), ML_TAGGED("from", p), 12);
}

int main(void) {
  work(words);
  return words[7] != 6 || words[6] != 2;
}
