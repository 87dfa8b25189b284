// The string routines that memloom replaces give what picolibc's give.
//! build: {-O2|-O2 -march=rv64imac} -fno-builtin --policy=duplicate
#define _GNU_SOURCE
#include "parts/test.h"

static int sign(int number) { return (number > 0) - (number < 0); }

int main(void) {
  static const char *const texts[] = {"", "a", "ab\xe9", "abc", "abcdefghijk", "abcdefghijz"};
  uint32_t sum = 0;
#define NOTE(value) (sum = sum * 31 + (uint32_t)(value))
#define PLACE(result, start) ({ const char *found = result; NOTE(found ? found - (start) : -1); })
#define WRITE(call) (memset(room, '#', sizeof room), strcpy(room, b), PLACE(call, room), NOTE(digest(room, sizeof room)))
  for (int index = 0; index < 6 * 6 * 14; index++) {
    const char *a = texts[index % 6], *b = texts[index / 6 % 6];
    size_t size = index / 36, within = size < strlen(a) ? size : strlen(a) + 1;
    char room[40];
    NOTE(strlen(a)), NOTE(sign(strcmp(a, b))), NOTE(sign(strncmp(a, b, size)));
    PLACE(strchr(a, b[0] + 2), a), PLACE(strchr(a, 0), a), PLACE(strchr(a, 0xe9), a);
    PLACE(memchr(a, 'c', within), a), PLACE(rawmemchr(a, 0), a);
    WRITE(strcpy(room, a)), WRITE(stpcpy(room, a)), WRITE(strcat(room, a));
    WRITE(strncpy(room, a, size)), WRITE(stpncpy(room, a, size)), WRITE(strncat(room, a, size));
    WRITE(memccpy(room, a, 'c', within));
  }
  SHOW(sum);
}
