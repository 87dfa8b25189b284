/* Bytes: Base64, there and back. */
#include "kernel.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static uint8_t data[900], again[900];
static char text[1204];

ROUTINE void encode(char *out, const uint8_t *in, size_t size) {
  for (size_t at = 0; at < size; at += 3) {
    size_t left = size - at;
    uint32_t group = in[at] << 16 | (left > 1 ? in[at + 1] << 8 : 0) | (left > 2 ? in[at + 2] : 0);
    *out++ = alphabet[group >> 18];
    *out++ = alphabet[group >> 12 & 63];
    *out++ = left > 1 ? alphabet[group >> 6 & 63] : '=';
    *out++ = left > 2 ? alphabet[group & 63] : '=';
  }
  *out = 0;
}

static unsigned value_of(char digit) {
  if (digit >= 'a')
    return digit - 'a' + 26;
  if (digit >= 'A')
    return digit - 'A';
  return digit >= '0' ? digit - '0' + 52 : digit == '+' ? 62 : 63;
}

ROUTINE size_t decode(uint8_t *out, const char *in) {
  size_t size = 0;
  for (uint32_t bits = 0, count = 0; *in && *in != '='; in++) {
    bits = bits << 6 | value_of(*in);
    if ((count += 6) >= 8)
      out[size++] = (uint8_t)(bits >> (count -= 8));
  }
  return size;
}

int main(void) {
  /* RFC 4648, section 10. */
  encode(text, (const uint8_t *)"fooba", 5);
  CHECK(strcmp(text, "Zm9vYmE=") == 0);
  fill_at_random(data, sizeof data);
  unsigned long sum = 0;
  for (int round = 0; round < 120; round++) {
    size_t size = 1 + random_number() % sizeof data;
    encode(text, data, size);
    CHECK(decode(again, text) == size && memcmp(again, data, size) == 0);
    sum += strlen(text) * (uint8_t)text[size / 2];
  }
  return report(sum);
}
