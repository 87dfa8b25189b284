// Each load runs many times, on other values and addresses, with constants and variables among them.
#include <stdint.h>
#include <stdio.h>

static const int16_t fixed[6] = {-3, 1, 400, 13, -5, 9};
int16_t changing[6] = {2, 7, -1, 8, 21, 5};

__attribute__((noinline)) static int fold(const int16_t *numbers, int seed) {
#pragma clang loop unroll(disable)
  for (int index = 0; index < 6; index++)
    changing[5 - index] += seed = seed * 3 + numbers[index];
  return seed;
}

int main(void) { putchar('a' + (fold(fixed, fold(changing, fold(fixed, 1))) & 15)); }
