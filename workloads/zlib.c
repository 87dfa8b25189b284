/* zlib compresses its own header at three levels, and inflates each result in small pieces. */
#include "driver.h"
#include "zlib.h"

static const uint8_t text[] = {
#embed <zlib.h>
};

static uint8_t packed[sizeof text], unpacked[sizeof text];

static void round_trip(int level) {
  uLongf packed_size = sizeof packed;
  CHECK(compress2(packed, &packed_size, text, sizeof text, level) == Z_OK);

  /* Pieces of an odd size make inflate use its window and its slow path, as a stream does. */
  enum { PIECE = 1021 };
  memset(unpacked, 0, sizeof unpacked);
  z_stream stream = {.next_in = packed, .next_out = unpacked, .avail_out = sizeof unpacked};
  CHECK(inflateInit(&stream) == Z_OK);
  int result;
  do {
    uLong remaining = packed_size - stream.total_in;
    stream.avail_in = remaining < PIECE ? remaining : PIECE;
    result = inflate(&stream, Z_NO_FLUSH);
  } while (result == Z_OK);
  CHECK(result == Z_STREAM_END);
  CHECK(stream.total_out == sizeof text && memcmp(unpacked, text, sizeof text) == 0);
  CHECK(inflateEnd(&stream) == Z_OK);

  printf("level %d: %zu to %lu bytes, crc %08lx\n", level, sizeof text, packed_size,
         crc32(0, packed, packed_size));
}

int main(void) {
  /* The check value of CRC-32/ISO-HDLC. */
  CHECK(crc32(0, (const Bytef *)"123456789", 9) == 0xcbf43926);
  round_trip(Z_BEST_SPEED);
  round_trip(6);
  round_trip(Z_BEST_COMPRESSION);
}
