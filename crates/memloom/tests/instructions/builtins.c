/* Calls each builtin of forms.c and of sladdi. */
#include <memloom.h>
#include <stdio.h>

volatile int one = 1;
struct { int8_t bytes[3000]; uint32_t words[4]; uint16_t half; } data = {.bytes = {[5] = -7, [2900] = 9}};

int main(void) {
  int n = one;
  uint32_t local[4] = {1, 2, 3, 4};
  double kept = n * 0.25;
  __builtin_ml_store_word(&data.words[n], 0xf0);
  __builtin_ml_store_word(&local[2], 0);
  __builtin_ml_sladdi(&data.half, -16);
  if (n)
    __builtin_ml_sladdi(&data.half, 15);
  else
    __builtin_ml_sladdi(&data.half, 3);
  unsigned old = __builtin_ml_fetch_or(&data.words[1], 3);
  printf("%x %x %u %u\n", old, (unsigned)__builtin_ml_element(data.words + 3, -2 * n), (unsigned)local[2], data.half);
  printf("%d %d\n", (int)__builtin_ml_load_byte(data.bytes + 4 + n), (int)__builtin_ml_load_byte(&data.bytes[2900]));
  printf("%d %lld\n", __builtin_ml_average(255 * n, 252), (long long)__builtin_ml_accumulate(n, -300 * n, -200));
  printf("%d %d\n", (int)__builtin_ml_clamp(5 * n, -9), (int)__builtin_ml_clamp(-5000 * n, 2047));
  __builtin_ml_count(0xfffff);
  printf("%x\n", (unsigned)__builtin_ml_count(2));
  unsigned scaled = __builtin_ml_scale(100 * n, 4);
  printf("%u %d\n", scaled, (int)(kept * scaled));
  printf("%llu %llx\n", (unsigned long long)__builtin_ml_x_bits(-n), (unsigned long long)__builtin_ml_x_andn(-n, 15));
}
