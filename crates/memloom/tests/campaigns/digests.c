// Long enough for faulty runs to leave the golden one and find back: differences that spread with
// no branch, that choose addresses, and that reach atomics, floating point and the host.
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

static uint8_t counts[64];
static int16_t history[32];
static uint32_t state[4] = {1, 2, 3, 4};
static _Atomic unsigned total;
static volatile float scale = 1.5f;

__attribute__((noinline)) static void mix(int round) {
  uint32_t word = state[round & 3] * 0x9e3779b1u + (uint32_t)history[round & 31];
  word ^= word >> 15 ^ counts[word >> 26]++;
  history[word & 31] = (int16_t)(word >> 8);
  state[(round + 1) & 3] += word;
}

int main(void) {
  for (int line = 0; line < 6; line++) {
    for (int round = 0; round < 600; round++)
      mix(round);
    total += state[0] & 0x100;
    printf("%u %u\n", (unsigned)(state[1] >> 20), total + (unsigned)(scale * (state[2] & 3)));
    for (int index = 0; line % 3 == 1 && index < 64; index++)
      counts[index] = history[index / 2] = state[index / 16] = index;
  }
}
