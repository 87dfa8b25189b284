// The ChaCha20 block function, with the test vector of RFC 8439, section 2.3.2.
#include "../programs/parts/test.h"
#include <memloom.h>

struct chacha { uint32_t input[16], output[16]; };

static uint32_t rotate(uint32_t x, int places) { return x << places | x >> (32 - places); }

static void quarter_round(uint32_t *x, int a, int b, int c, int d) {
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 16);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 12);
  x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 8);
  x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 7);
}

NOINLINE void on_window(struct chacha *p ML_WINDOW("csr")) {
  memcpy(p->output, p->input, sizeof p->input);
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 4; i++)
      quarter_round(p->output, i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; i++)
      quarter_round(p->output, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (int i = 0; i < 16; i++)
    p->output[i] += p->input[i];
  p->input[12]++;
}

struct chacha state = {{0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, 0x03020100, 0x07060504,
                        0x0b0a0908, 0x0f0e0d0c, 0x13121110, 0x17161514, 0x1b1a1918, 0x1f1e1d1c,
                        0x00000001, 0x09000000, 0x4a000000, 0x00000000}};
static const uint32_t published[16] = {0xe4e7f110, 0x15593bd1, 0x1fdd0f50, 0xc47120a3,
                                       0xc7f4d1c7, 0x0368c033, 0x9aaa2204, 0x4e6cd4c3,
                                       0x466482d2, 0x09aa9f07, 0x05d7c214, 0xa2028bd9,
                                       0xd19c12b5, 0xb94e16de, 0xe883d0cb, 0x4e3c50a2};

int main(void) {
  ml_window_load("csr", &state, sizeof state.input);
  on_window(&state);
  ml_window_store("csr", &state, sizeof state);
  CHECK(memcmp(state.output, published, sizeof published) == 0);
  on_window(&state);
  ml_window_store("csr", &state, sizeof state);
  SHOW(digest(&state, sizeof state));
}
