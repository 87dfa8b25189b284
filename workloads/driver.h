/* What the drivers share. Their output depends on neither addresses nor time, so a protected
   build must print exactly what the plain build prints. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Unlike assert, it cannot be compiled away. */
#define CHECK(condition) check(condition, #condition, __LINE__)

static inline void check(bool holds, const char *condition, int line) {
  if (!holds) {
    fprintf(stderr, "check failed at line %d: %s\n", line, condition);
    exit(EXIT_FAILURE);
  }
}

/* FNV-1a. Start from DIGEST_START, or from an earlier digest to extend it. */
#define DIGEST_START 0x811c9dc5ul

static inline unsigned long digest(unsigned long state, const void *data, size_t size) {
  const uint8_t *bytes = data;
  for (size_t i = 0; i < size; i++)
    state = (uint32_t)((state ^ bytes[i]) * 0x01000193u);
  return state;
}

static inline void print_hex(const char *label, const uint8_t *bytes, size_t size) {
  printf("%s ", label);
  for (size_t i = 0; i < size; i++)
    printf("%02x", bytes[i]);
  printf("\n");
}

static inline void parse_hex(uint8_t *bytes, size_t size, const char *hex) {
  CHECK(strlen(hex) == 2 * size);
  for (size_t i = 0; i < size; i++)
    bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
}

static inline bool equals_hex(const uint8_t *bytes, size_t size, const char *hex) {
  uint8_t expected[size];
  parse_hex(expected, size, hex);
  return memcmp(bytes, expected, size) == 0;
}
