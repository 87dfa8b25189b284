/* Tables: AES-128 with a byte-wide S-box, in CBC mode. */
#include "kernel.h"

static uint8_t sbox[256], round_keys[176], message[512];

static uint8_t twice(uint8_t x) { return (uint8_t)(x << 1 ^ (x >> 7) * 0x1b); }

ROUTINE void make_sbox(void) {
  uint8_t powers[255];
  for (int i = 0, x = 1; i < 255; i++, x ^= twice((uint8_t)x))
    powers[i] = (uint8_t)x;
  sbox[0] = 0x63;
  for (int i = 0; i < 255; i++) {
    unsigned inverse = powers[(255 - i) % 255];
    unsigned spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    sbox[powers[i]] = (uint8_t)(spread ^ spread >> 8 ^ 0x63);
  }
}

ROUTINE void expand_key(const uint8_t key[16]) {
  memcpy(round_keys, key, 16);
  uint8_t constant = 1;
  for (int at = 16; at < 176; at += 4) {
    for (int i = 0; i < 4; i++) {
      uint8_t last = at % 16 ? round_keys[at - 4 + i] : sbox[round_keys[at - 4 + (i + 1) % 4]];
      round_keys[at + i] = round_keys[at - 16 + i] ^ last;
    }
    if (at % 16 == 0) {
      round_keys[at] ^= constant;
      constant = twice(constant);
    }
  }
}

static void add_block(uint8_t *state, const uint8_t *other) {
  for (int i = 0; i < 16; i++)
    state[i] ^= other[i];
}

static void substitute_and_shift(uint8_t *state) {
  uint8_t old[16];
  memcpy(old, state, 16);
  for (int i = 0; i < 16; i++)
    state[i] = sbox[old[(i + 4 * (i % 4)) % 16]];
}

static void mix_columns(uint8_t *state) {
  for (uint8_t *column = state; column < state + 16; column += 4) {
    uint8_t first = column[0], all = column[0] ^ column[1] ^ column[2] ^ column[3];
    for (int row = 0; row < 4; row++)
      column[row] ^= all ^ twice(column[row] ^ (row < 3 ? column[row + 1] : first));
  }
}

ROUTINE void encrypt(uint8_t *state) {
  add_block(state, round_keys);
  for (int round = 1; round <= 10; round++) {
    substitute_and_shift(state);
    if (round < 10)
      mix_columns(state);
    add_block(state, round_keys + 16 * round);
  }
}

int main(void) {
  /* FIPS 197, appendix C.1. */
  uint8_t key[16], block[16];
  parse_hex(key, 16, "000102030405060708090a0b0c0d0e0f");
  parse_hex(block, 16, "00112233445566778899aabbccddeeff");
  make_sbox();
  expand_key(key);
  encrypt(block);
  CHECK(equals_hex(block, 16, "69c4e0d86a7b0430d8cdb78070b4c55a"));
  fill_at_random(message, sizeof message);
  for (int round = 0; round < 24; round++) {
    expand_key(message);
    for (size_t at = 0; at < sizeof message; at += 16) {
      add_block(message + at, at ? message + at - 16 : block);
      encrypt(message + at);
    }
  }
  return report(digest(DIGEST_START, message, sizeof message));
}
