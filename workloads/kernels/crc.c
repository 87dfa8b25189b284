/* Tables: CRC-32 and CRC-16/XMODEM of packets, a byte at a time. */
#include "kernel.h"

static uint32_t table32[256];
static uint16_t table16[256];
static uint8_t packet[600];

ROUTINE void make_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t wide = byte, narrow = byte << 8;
    for (int bit = 0; bit < 8; bit++) {
      wide = wide >> 1 ^ (wide & 1 ? 0xedb88320 : 0);
      narrow = narrow << 1 ^ (narrow & 0x8000 ? 0x1021 : 0);
    }
    table32[byte] = wide;
    table16[byte] = (uint16_t)narrow;
  }
}

ROUTINE uint32_t crc32(const uint8_t *data, size_t size) {
  uint32_t crc = ~0u;
  while (size--)
    crc = table32[(crc ^ *data++) & 0xff] ^ crc >> 8;
  return ~crc;
}

ROUTINE uint16_t crc16(const uint8_t *data, size_t size) {
  uint16_t crc = 0;
  for (size_t i = 0; i < size; i++)
    crc = (uint16_t)(crc << 8) ^ table16[crc >> 8 ^ data[i]];
  return crc;
}

int main(void) {
  make_tables();
  CHECK(crc32((const uint8_t *)"123456789", 9) == 0xcbf43926);
  CHECK(crc16((const uint8_t *)"123456789", 9) == 0x31c3);
  fill_at_random(packet, sizeof packet);
  uint32_t sum = 0;
  for (int round = 0; round < 400; round++) {
    size_t size = 8 + random_number() % (sizeof packet - 8);
    sum += crc32(packet, size) ^ crc16(packet, size);
    packet[round] ^= (uint8_t)sum;
  }
  return report(sum);
}
