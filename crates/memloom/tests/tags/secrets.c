/* Under cipher.c. */
#include <memloom.h>
#include <stdio.h>

int16_t half ML_TAG("secret");
double real ML_TAG("secret");
const char *text ML_TAG("secret");

__attribute__((noinline)) void put(void) { half = -2, real = 1.5, text = "text"; }
__attribute__((noinline)) void get(void) { printf("%d %d %s ", half, (int)(2 * real), text); }

int main(void) {
  put();
  get();
  int16_t *volatile raw = &half;
  printf("%d\n", *raw);
  return 0;
}
