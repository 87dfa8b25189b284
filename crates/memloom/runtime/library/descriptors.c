/* Descriptors 0, 1 and 2 are the host's standard streams; any other is the host's own handle. */
#include <errno.h>
#include <semihost.h>
#include <unistd.h>

static int handle_of(int descriptor) {
  static const char modes[] = {SH_OPEN_R, SH_OPEN_W, SH_OPEN_A};
  static int handles[3];
  if (descriptor < 0 || descriptor > 2)
    return descriptor;
  if (!handles[descriptor])
    handles[descriptor] = sys_semihost_open(":tt", modes[descriptor]);
  return handles[descriptor];
}

/* Takes the host's lowest handles before a file can, since open returns a handle as it is. */
static void open_streams(void) {
  handle_of(STDOUT_FILENO);
  handle_of(STDERR_FILENO);
  handle_of(STDIN_FILENO);
}
__attribute__((used, section(".preinit_array"))) static void (*const at_start)(void) = open_streams;

/* The host answers with the number of bytes that it did not transfer. */
static ssize_t transferred(size_t count, uintptr_t left) {
  if (left <= count)
    return (ssize_t)(count - left);
  errno = sys_semihost_errno();
  return -1;
}

ssize_t __memloom_read(int descriptor, void *buffer, size_t count) {
  return transferred(count, sys_semihost_read(handle_of(descriptor), buffer, count));
}

ssize_t __memloom_write(int descriptor, const void *buffer, size_t count) {
  return transferred(count, sys_semihost_write(handle_of(descriptor), buffer, count));
}

__attribute__((weak, alias("__memloom_read"))) ssize_t read(int, void *, size_t);
__attribute__((weak, alias("__memloom_write"))) ssize_t write(int, const void *, size_t);
