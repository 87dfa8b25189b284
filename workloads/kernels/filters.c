/* DSP: a FIR filter and a cascade of biquads, in 16-bit fixed point. */
#include "kernel.h"

enum { TAPS = 31, BLOCK = 128 };
struct biquad {
  int16_t b0, b1, b2, a1, a2, x1, x2, y1, y2;
};
static int16_t taps[TAPS], input[TAPS - 1 + BLOCK], output[BLOCK];
static struct biquad stages[] = {{.b0 = 1105, .b1 = 2210, .b2 = 1105, .a1 = -18727, .a2 = 6763},
                                 {.b0 = 3384, .b1 = 6769, .b2 = 3384, .a1 = -6054, .a2 = 3208}};

static int16_t saturate(int32_t x) { return x > INT16_MAX ? INT16_MAX : x < INT16_MIN ? INT16_MIN : (int16_t)x; }

ROUTINE void fir(int16_t *out, const int16_t *in, size_t count, const int16_t *weights, size_t order) {
  for (size_t i = 0; i < count; i++) {
    int32_t sum = 0;
    for (size_t k = 0; k < order; k++)
      sum += in[i + k] * weights[k];
    out[i] = saturate(sum >> 15);
  }
}

ROUTINE void biquad(struct biquad *f, int16_t *samples, size_t count) {
  for (size_t i = 0; i < count; i++) {
    int32_t sum = f->b0 * samples[i] + f->b1 * f->x1 + f->b2 * f->x2 - f->a1 * f->y1 - f->a2 * f->y2;
    f->x2 = f->x1, f->x1 = samples[i];
    f->y2 = f->y1, samples[i] = f->y1 = saturate(sum >> 14);
  }
}

int main(void) {
  for (int k = 0; k < TAPS; k++)
    taps[k] = (int16_t)(128 * (16 - abs(k - 15)));
  uint32_t sum = 0;
  for (int block = 0; block < 60; block++) {
    memmove(input, input + BLOCK, (TAPS - 1) * sizeof *input);
    for (int i = 0; i < BLOCK; i++)
      input[TAPS - 1 + i] = (int16_t)random_number();
    fir(output, input, BLOCK, taps, TAPS);
    for (size_t stage = 0; stage < COUNT(stages); stage++)
      biquad(&stages[stage], output, BLOCK);
    sum = 33 * sum + (uint32_t)output[BLOCK - 1];
  }
  return report(sum);
}
