/* Monocypher authenticates a payment. Nothing in the result shows whether the key was intact. */
#include "driver.h"
#include "monocypher.h"

/* `cargo xtask demo` flips a bit in here. */
uint8_t signing_key[32] = "the key that only the bank has.";

int main(void) {
  static const char payment[] = "pay 100 to Alice";
  uint8_t code[16];
  crypto_blake2b_keyed(code, sizeof code, signing_key, sizeof signing_key, (const uint8_t *)payment,
                       strlen(payment));
  print_hex("authentication code", code, sizeof code);
}
