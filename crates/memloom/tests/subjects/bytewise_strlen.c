/* Reads no byte that it does not use, unlike the library's. */
#include <stddef.h>

__attribute__((no_builtin)) size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length])
    length++;
  return length;
}
