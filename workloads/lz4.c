/* LZ4 compresses its own source as blocks and as a frame, with the fast and the HC compressor. */
#include "lz4.h"
#include "driver.h"
#include "lz4frame.h"
#include "lz4hc.h"
#include "xxhash.h"

static const uint8_t text[] = {
#embed <lz4.c>
};

static char packed[2 * sizeof text], unpacked[sizeof text];

static void report(const char *method, int setting, size_t packed_size) {
  CHECK(memcmp(unpacked, text, sizeof text) == 0);
  memset(unpacked, 0, sizeof unpacked);
  printf("%s %d: %zu to %zu bytes, xxh32 %08x\n", method, setting, sizeof text, packed_size,
         XXH32(packed, packed_size, 0));
}

static void block_round_trip(const char *method, typeof(LZ4_compress_fast) *compress, int setting) {
  int packed_size = compress((const char *)text, packed, sizeof text, sizeof packed, setting);
  CHECK(packed_size > 0);
  CHECK(LZ4_decompress_safe(packed, unpacked, packed_size, sizeof unpacked) == sizeof text);
  report(method, setting, packed_size);
}

static void frame_round_trip(int level) {
  LZ4F_preferences_t preferences = {
      .frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled,
      .compressionLevel = level,
  };
  size_t packed_size = LZ4F_compressFrame(packed, sizeof packed, text, sizeof text, &preferences);
  CHECK(!LZ4F_isError(packed_size));

  LZ4F_dctx *context;
  CHECK(!LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)));
  size_t written = sizeof unpacked, consumed = packed_size;
  CHECK(LZ4F_decompress(context, unpacked, &written, packed, &consumed, NULL) == 0);
  CHECK(written == sizeof text && consumed == packed_size);
  LZ4F_freeDecompressionContext(context);
  report("frame", level, packed_size);
}

int main(void) {
  /* From xxHash's sanity checks. */
  CHECK(XXH32("", 0, 0) == 0x02cc5d05);
  block_round_trip("fast", LZ4_compress_fast, 1);
  block_round_trip("fast", LZ4_compress_fast, 8);
  block_round_trip("hc", LZ4_compress_HC, LZ4HC_CLEVEL_DEFAULT);
  frame_round_trip(0);
}
