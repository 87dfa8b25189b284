/* PQClean's ML-KEM-768 makes keys, encapsulates and decapsulates. The first exchange is NIST's
   known-answer test, whose hash PQClean publishes in META.yml. */
#include "aes.h"
#include "api.h"
#include "driver.h"
#include "randombytes.h"
#include "sha2.h"

#define KEM(name) PQCLEAN_MLKEM768_CLEAN_##name

enum { SEED_SIZE = AES256_KEYBYTES + AES_BLOCKBYTES, FURTHER_EXCHANGES = 3 };

/* The generator that the test prescribes: CTR_DRBG of SP 800-90A, with AES-256. Its state is the
   key followed by the big-endian counter. */
static uint8_t generator[SEED_SIZE];

static void generate_blocks(uint8_t *output, size_t size) {
  CHECK(size % AES_BLOCKBYTES == 0);
  uint8_t *counter = generator + AES256_KEYBYTES;
  aes256ctx cipher;
  aes256_ecb_keyexp(&cipher, generator);
  for (size_t offset = 0; offset < size; offset += AES_BLOCKBYTES) {
    for (int i = AES_BLOCKBYTES - 1; i >= 0; i--)
      if (++counter[i] != 0)
        break;
    aes256_ecb(output + offset, counter, 1, &cipher);
  }
  aes256_ctx_release(&cipher);
}

static void advance_generator(const uint8_t input[SEED_SIZE]) {
  uint8_t next[SEED_SIZE];
  generate_blocks(next, sizeof next);
  for (int i = 0; i < SEED_SIZE; i++)
    generator[i] = next[i] ^ input[i];
}

static void seed_generator(const uint8_t seed[SEED_SIZE]) {
  memset(generator, 0, sizeof generator);
  advance_generator(seed);
}

int randombytes(uint8_t *output, size_t size) {
  generate_blocks(output, size);
  advance_generator((uint8_t[SEED_SIZE]){});
  return 0;
}

static uint8_t public_key[KEM(CRYPTO_PUBLICKEYBYTES)], secret_key[KEM(CRYPTO_SECRETKEYBYTES)];
static uint8_t ciphertext[KEM(CRYPTO_CIPHERTEXTBYTES)], shared_secret[KEM(CRYPTO_BYTES)];

static bool decapsulation_agrees(void) {
  uint8_t received[sizeof shared_secret];
  CHECK(KEM(crypto_kem_dec)(received, ciphertext, secret_key) == 0);
  return memcmp(received, shared_secret, sizeof received) == 0;
}

static void exchange(void) {
  CHECK(KEM(crypto_kem_keypair)(public_key, secret_key) == 0);
  CHECK(KEM(crypto_kem_enc)(ciphertext, shared_secret, public_key) == 0);
  CHECK(decapsulation_agrees());
  print_hex("shared secret", shared_secret, sizeof shared_secret);
}

static char *append_field(char *end, const char *name, const uint8_t *bytes, size_t size) {
  static const char digits[] = "0123456789ABCDEF";
  end += sprintf(end, "%s = ", name);
  for (size_t i = 0; i < size; i++) {
    *end++ = digits[bytes[i] >> 4];
    *end++ = digits[bytes[i] & 15];
  }
  *end++ = '\n';
  return end;
}

static void known_answer_test(void) {
  uint8_t seed[SEED_SIZE];
  for (int i = 0; i < SEED_SIZE; i++)
    seed[i] = i;
  seed_generator(seed);
  randombytes(seed, sizeof seed);
  seed_generator(seed);
  exchange();

  static char response[10000] = "count = 0\n";
  char *end = append_field(strchr(response, '\n') + 1, "seed", seed, sizeof seed);
  end = append_field(end, "pk", public_key, sizeof public_key);
  end = append_field(end, "sk", secret_key, sizeof secret_key);
  end = append_field(end, "ct", ciphertext, sizeof ciphertext);
  end = append_field(end, "ss", shared_secret, sizeof shared_secret);
  uint8_t hash[32];
  sha256(hash, (const uint8_t *)response, end - response);
  CHECK(equals_hex(hash, 32, "5352539586b6c3df58be6158a6250aeff402bd73060b0a3de68850ac074c17c3"));
}

int main(void) {
  known_answer_test();
  for (int i = 0; i < FURTHER_EXCHANGES; i++)
    exchange();
  ciphertext[0] ^= 1;
  CHECK(!decapsulation_agrees());
}
