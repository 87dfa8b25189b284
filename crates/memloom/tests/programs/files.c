// What the host reads is decoded first, and what it writes is encoded.
//! build: -O2 --policy={duplicate|policies/scrambled.c|policies/keyed.c}
#include "parts/test.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static unsigned char written[70001], read_back[70010];

int main(void) {
  for (size_t at = 0; at < sizeof written; at++)
    written[at] = at * 7 + at / 256;
  int file = open("first", O_WRONLY | O_CREAT | O_TRUNC, 0666);
  CHECK(write(file, written + 1, 70000) == 70000 && write(file, written, 0) == 0 && !close(file));
  CHECK(rename("first", "second name") == 0);
  CHECK(!fopen("first", "r") && errno == ENOENT);

  memset(read_back, 0xee, sizeof read_back);
  file = open("second name", O_RDONLY);
  CHECK(read(file, read_back + 3, 70005) == 70000 && read(file, read_back, 1) == 0);
  CHECK(!memcmp(read_back + 3, written + 1, 70000) && read_back[2] == 0xee && read_back[70003] == 0xee);
  CHECK(lseek(file, -5, SEEK_END) == 69995 && read(file, read_back, 2) == 2 && !close(file));
  CHECK(read_back[0] == written[69996]);

  FILE *stream = fopen("second name", "a");
  CHECK(fprintf(stream, "line %d\n", 12) == 8 && !fclose(stream));
  char line[20];
  stream = fopen("second name", "r");
  CHECK(!fseek(stream, 70000, SEEK_SET) && fgets(line, sizeof line, stream));
  fputs(line, stdout);
  fprintf(stderr, "at %ld\n", ftell(stream));
  CHECK(!fclose(stream) && remove("second name") == 0 && remove("second name") != 0);
}
