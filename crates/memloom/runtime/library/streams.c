/* The standard streams. picolibc's own share the debug console, which has no end of input and no
   separate stream for errors. Output is unbuffered, so a fault loses none. */
#include <stdio.h>
#include <unistd.h>

static FILE input, output, errors;

static int put(char character, FILE *stream) {
  int descriptor = stream == &errors ? STDERR_FILENO : STDOUT_FILENO;
  return write(descriptor, &character, 1) == 1 ? (unsigned char)character : _FDEV_ERR;
}

static int get(FILE *stream) {
  static unsigned char buffer[256], *next, *end;
  (void)stream;
  if (next == end) {
    ssize_t count = read(STDIN_FILENO, buffer, sizeof buffer);
    if (count <= 0)
      return count ? _FDEV_ERR : _FDEV_EOF;
    next = buffer, end = buffer + count;
  }
  return *next++;
}

static FILE input = FDEV_SETUP_STREAM(NULL, get, NULL, _FDEV_SETUP_READ);
static FILE output = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);
static FILE errors = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);

__attribute__((weak)) FILE *const stdin = &input, *const stdout = &output, *const stderr = &errors;
