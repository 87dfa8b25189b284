/* bzip2 repeats the first test of its own Makefile: sample1.ref at -1 must give sample1.bz2. */
#include "bzlib.h"
#include "driver.h"

/* Not const, because bzip2's interface is not. */
static uint8_t sample[] = {
#embed <sample1.ref>
};

static const uint8_t published[] = {
#embed <sample1.bz2>
};

static char packed[sizeof sample], unpacked[sizeof sample];

/* BZ_NO_STDIO leaves this to the application. */
void bz_internal_error(int code) {
  fprintf(stderr, "bzip2's internal error %d\n", code);
  exit(EXIT_FAILURE);
}

int main(void) {
  unsigned packed_size = sizeof packed;
  CHECK(BZ2_bzBuffToBuffCompress(packed, &packed_size, (char *)sample, sizeof sample, 1, 0, 0) ==
        BZ_OK);
  CHECK(packed_size == sizeof published && memcmp(packed, published, packed_size) == 0);
  printf("packed: %u bytes, digest %08lx\n", packed_size,
         digest(DIGEST_START, packed, packed_size));

  unsigned unpacked_size = sizeof unpacked;
  CHECK(BZ2_bzBuffToBuffDecompress(unpacked, &unpacked_size, packed, packed_size, 0, 0) == BZ_OK);
  CHECK(unpacked_size == sizeof sample && memcmp(unpacked, sample, sizeof sample) == 0);
  printf("unpacked: %u bytes\n", unpacked_size);
}
