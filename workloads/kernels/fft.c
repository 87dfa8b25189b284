/* DSP: the power spectrum of a windowed signal, by a radix-2 FFT in 16-bit fixed point. */
#include "kernel.h"

enum { POINTS = 256 };
struct complex {
  int16_t re, im;
};
static struct complex roots[POINTS], bins[POINTS];
static uint32_t power[POINTS / 2];

ROUTINE void make_roots(void) {
  /* The cosine and the sine of one step, with 30 bits of fraction. */
  const int64_t c = 1073418433, s = 26350943;
  int64_t re = 32000 << 15, im = 0;
  for (int k = 0; k < POINTS; k++) {
    roots[k] = (struct complex){(int16_t)(re >> 15), (int16_t)(im >> 15)};
    int64_t next = (re * c + im * s) >> 30;
    im = (im * c - re * s) >> 30, re = next;
  }
}

ROUTINE void fft(struct complex *x, size_t count) {
  for (size_t i = 1, j = 0; i < count; i++) {
    size_t bit = count >> 1;
    for (; j & bit; bit >>= 1)
      j ^= bit;
    if (i < (j |= bit)) {
      struct complex held = x[i];
      x[i] = x[j], x[j] = held;
    }
  }
  for (size_t half = 1; half < count; half *= 2)
    for (size_t start = 0; start < count; start += 2 * half)
      for (size_t k = 0; k < half; k++) {
        struct complex w = roots[k * (POINTS / 2 / half)], a = x[start + k], b = x[start + k + half];
        int re = (b.re * w.re - b.im * w.im) >> 15, im = (b.re * w.im + b.im * w.re) >> 15;
        x[start + k] = (struct complex){(int16_t)((a.re + re) >> 1), (int16_t)((a.im + im) >> 1)};
        x[start + k + half] = (struct complex){(int16_t)((a.re - re) >> 1), (int16_t)((a.im - im) >> 1)};
      }
}

int main(void) {
  make_roots();
  for (int frame = 0; frame < 50; frame++) {
    for (int i = 0; i < POINTS; i++) {
      int sample = roots[i * 20 % POINTS].re / 2 + (int)(random_number() % 2048);
      bins[i] = (struct complex){(int16_t)(sample * (32000 - roots[i].re) >> 16), 0};
    }
    fft(bins, POINTS);
    for (int k = 0; k < POINTS / 2; k++)
      power[k] += (uint32_t)(bins[k].re * bins[k].re + bins[k].im * bins[k].im) >> 6;
  }
  for (int k = 0; k < POINTS / 2; k++)
    CHECK(power[k] <= power[20]);
  return report(digest(DIGEST_START, power, sizeof power));
}
