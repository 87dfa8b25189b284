/* As fusion.c, for the instructions of forms.c. */
#include <stdint.h>
#include <stdio.h>

#define CASE __attribute__((noinline))

CASE uint8_t mean(uint8_t a, uint8_t b) { return (1 + b + a) >> 1; } // fused into `average`
CASE int8_t signed_mean(int8_t a, int8_t b) { return (a + b + 1) >> 1; }
CASE int32_t less(int32_t sum, int16_t a, int16_t b) { return sum - b * a; } // 0: fused into `accumulate`
CASE int32_t unsigned_less(int32_t sum, uint16_t a, int16_t b) { return sum - b * a; }
CASE intptr_t bounded(intptr_t x) { return x > -2000 ? x : -2000; }
CASE uint32_t set(uint32_t *p, uint32_t bits) { uint32_t old = *p; *p = bits | old; return old; } // fused into `fetch_or`
CASE void just_set(uint32_t *p) { *p |= 0x50; } // 0: fused into `fetch_or`
CASE uint32_t early(uint32_t *p) { uint32_t old = *p; *p = old | old >> 1; return old; } // not fused into `fetch_or`: the loaded value has another use
CASE uint32_t pick(uint32_t *p, intptr_t i) { return p[i]; } // 0: fused into `element`
CASE uint16_t pick_half(uint16_t *p, intptr_t i) { return p[i]; }
CASE int ones(uint32_t x) { return __builtin_popcount(x); } // 0: fused into `x.bits`
CASE uint32_t without(uint32_t a, uint32_t b) { return a & ~b; }

volatile int seeds[] = {0, 1, -1, 255, -32768, 0x12345678};

int main(void) {
  for (volatile int *seed = seeds; seed < seeds + 6; seed++) {
    uint32_t x = *seed, y = x ^ seeds[5], words[2] = {x, y};
    printf("%d %d %d ", mean(x, y), signed_mean(x, y), (int)less(5, x, y));
    printf("%d %d %x ", (int)unsigned_less(5, x, y), (int)bounded((int)x), (unsigned)set(words, 0x303));
    just_set(words);
    printf("%x ", (unsigned)early(words));
    printf("%x %x ", (unsigned)pick(words + 1, seeds[2]), pick_half((uint16_t[]){x, y}, seeds[1]));
    printf("%d %x\n", ones(x), (unsigned)without(x, y));
  }
}
