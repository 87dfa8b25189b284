/* Monocypher hashes, agrees on a key, signs, encrypts and stretches a password. */
#include "monocypher.h"
#include "driver.h"

static const uint8_t text[] = {
#embed <monocypher.c> limit(32768)
};

static void hash(uint8_t text_hash[64]) {
  /* RFC 7693, appendix A. */
  crypto_blake2b(text_hash, 64, (const uint8_t *)"abc", 3);
  CHECK(equals_hex(text_hash, 64,
                   "ba80a53f981c4d0d6a2797b69f12f6e94c212f14685ac4b74b12bb6fdbffa2d1"
                   "7d87c5392aab792dc252d5de4533cc9518d38aa8dbf1925ab92386edd4009923"));
  crypto_blake2b(text_hash, 64, text, sizeof text);
  print_hex("blake2b", text_hash, 64);
}

static void agree_on_key(uint8_t key[32]) {
  /* RFC 7748, section 6.1. */
  uint8_t alice[32], bob[32], bob_public[32];
  parse_hex(alice, 32, "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a");
  parse_hex(bob, 32, "5dab087e624a8a4b79e17f8b83800ee66f3bb1292618b6fd1c2f8b27ff88e0eb");
  crypto_x25519_public_key(bob_public, bob);
  crypto_x25519(key, alice, bob_public);
  CHECK(equals_hex(key, 32, "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"));
  print_hex("x25519", key, 32);
}

static void sign(const uint8_t key[32], const uint8_t text_hash[64]) {
  uint8_t seed[32], secret_key[64], public_key[32], signature[64];
  memcpy(seed, key, sizeof seed);
  crypto_eddsa_key_pair(secret_key, public_key, seed);
  crypto_eddsa_sign(signature, secret_key, text_hash, 64);
  CHECK(crypto_eddsa_check(signature, public_key, text_hash, 64) == 0);
  CHECK(crypto_eddsa_check(signature, public_key, text_hash, 63) != 0);
  print_hex("eddsa", signature, sizeof signature);
}

static void encrypt(const uint8_t key[32], const uint8_t nonce[24]) {
  static uint8_t sealed[sizeof text], opened[sizeof text];
  uint8_t mac[16];
  crypto_aead_lock(sealed, mac, key, nonce, NULL, 0, text, sizeof text);
  CHECK(crypto_aead_unlock(opened, mac, key, nonce, NULL, 0, sealed, sizeof text) == 0);
  CHECK(memcmp(opened, text, sizeof text) == 0);
  sealed[100] ^= 1;
  CHECK(crypto_aead_unlock(opened, mac, key, nonce, NULL, 0, sealed, sizeof text) != 0);
  print_hex("aead", mac, sizeof mac);
}

static void stretch_password(void) {
  /* RFC 9106, section 5.3. */
  enum { BLOCKS = 32 };
  static uint64_t work_area[BLOCKS][128];
  uint8_t password[32], salt[16], secret[8], associated[12], tag[32];
  memset(password, 1, sizeof password);
  memset(salt, 2, sizeof salt);
  memset(secret, 3, sizeof secret);
  memset(associated, 4, sizeof associated);
  crypto_argon2(tag, sizeof tag, work_area,
                (crypto_argon2_config){CRYPTO_ARGON2_ID, BLOCKS, .nb_passes = 3, .nb_lanes = 4},
                (crypto_argon2_inputs){password, salt, sizeof password, sizeof salt},
                (crypto_argon2_extras){secret, associated, sizeof secret, sizeof associated});
  CHECK(equals_hex(tag, 32, "0d640df58d78766c08c037a34a8b53c9d01ef0452d75b65eb52520e96b01e659"));
  print_hex("argon2id", tag, sizeof tag);
}

int main(void) {
  uint8_t text_hash[64], key[32];
  hash(text_hash);
  agree_on_key(key);
  sign(key, text_hash);
  encrypt(key, text_hash);
  stretch_password();
}
