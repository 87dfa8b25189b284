/* The host reads and writes raw memory, so it only ever sees a plain copy of the program's. */
#include "semihosting.h"
#include "runtime.h"
#include <stdbool.h>

#define FAILED ((ml_word)-1)
enum { WORD = sizeof(ml_word), BUFFER_BYTES = 1024 };

static volatile union {
  char bytes[BUFFER_BYTES];
  ml_word words[BUFFER_BYTES / WORD];
} buffer;

static ml_word least(ml_word a, ml_word b) { return a < b ? a : b; }

static void copy_in(volatile char *to, uintptr_t from, size_t length) {
  while (length--)
    *to++ = (char)__memloom_load(from++, 1);
}

static void copy_out(uintptr_t to, const volatile char *from, size_t length) {
  while (length--)
    __memloom_store(to++, 1, (ml_word)*from++);
}

static void read_block(ml_word *block, uintptr_t from, unsigned words) {
  for (; words--; from += WORD)
    *block++ = __memloom_load(from, WORD);
}

/* Returns how many bytes are left over, as the host does. A short read ends it, since asking a
   terminal or a pipe for more would wait. */
static ml_word transfer(ml_word operation, uintptr_t parameter) {
  ml_word block[3];
  read_block(block, parameter, 3);
  ml_word data = block[1], left = block[2];
  for (bool is_first = true;; is_first = false) {
    ml_word length = least(left, BUFFER_BYTES);
    if (operation == SYS_WRITE)
      copy_in(buffer.bytes, data, length);
    block[1] = (uintptr_t)&buffer, block[2] = length;
    ml_word undone = __memloom_host(operation, block);
    if (undone > length)
      return is_first ? undone : left;
    if (operation == SYS_READ)
      copy_out(data, buffer.bytes, length - undone);
    data += length - undone, left -= length - undone;
    if (undone || !left)
      return left;
  }
}

/* The block has `words` words. Each name starts a pair of words, and its length is `gap` further. */
static ml_word with_names(ml_word operation, uintptr_t parameter, unsigned words, unsigned names, unsigned gap) {
  ml_word block[4], used = 0;
  read_block(block, parameter, words);
  for (ml_word *name = block; names--; name += 2) {
    if (name[gap] >= BUFFER_BYTES - used)
      return FAILED;
    copy_in(&buffer.bytes[used], *name, name[gap] + 1);
    *name = (uintptr_t)&buffer.bytes[used];
    used += name[gap] + 1;
  }
  return __memloom_host(operation, block);
}

/* The block's first word points to room for a string, and its last gives the size. */
static ml_word receive_string(ml_word operation, uintptr_t parameter, unsigned words) {
  ml_word block[3];
  read_block(block, parameter, words);
  ml_word room = block[0], size = least(block[words - 1], BUFFER_BYTES), length = 0;
  block[0] = (uintptr_t)&buffer, block[words - 1] = size;
  ml_word result = __memloom_host(operation, block);
  if (result == 0) {
    while (length < size && buffer.bytes[length])
      length++;
    copy_out(room, buffer.bytes, least(length + 1, size));
    if (operation == SYS_GET_CMDLINE)
      __memloom_store(parameter + WORD, WORD, length);
  }
  return result;
}

ml_word __memloom_serve(ml_word operation, ml_word parameter) {
  ml_word result = 0;
  switch (operation) {
  case SYS_READC: case SYS_CLOCK: case SYS_TIME: case SYS_ERRNO: case SYS_TICKFREQ:
    return __memloom_host(operation, (void *)parameter);
  case SYS_EXIT:
    return WORD == 8 ? with_names(operation, parameter, 2, 0, 0) : __memloom_host(operation, (void *)parameter);
  case SYS_CLOSE: case SYS_ISERROR: case SYS_ISTTY: case SYS_FLEN:
    return with_names(operation, parameter, 1, 0, 0);
  case SYS_SEEK: case SYS_EXIT_EXTENDED: return with_names(operation, parameter, 2, 0, 0);
  case SYS_OPEN: return with_names(operation, parameter, 3, 1, 2);
  case SYS_REMOVE: case SYS_SYSTEM: return with_names(operation, parameter, 2, 1, 1);
  case SYS_RENAME: return with_names(operation, parameter, 4, 2, 1);
  case SYS_READ: case SYS_WRITE: return transfer(operation, parameter);
  case SYS_TMPNAM: return receive_string(operation, parameter, 3);
  case SYS_GET_CMDLINE: return receive_string(operation, parameter, 2);
  case SYS_WRITEC:
    copy_in(buffer.bytes, parameter, 1);
    return __memloom_host(operation, &buffer);
  case SYS_WRITE0:
    while ((buffer.bytes[0] = (char)__memloom_load(parameter++, 1)))
      result = __memloom_host(SYS_WRITEC, &buffer);
    return result;
  case SYS_HEAPINFO:
    buffer.words[4] = (uintptr_t)&buffer;
    result = __memloom_host(operation, &buffer.words[4]);
    copy_out(__memloom_load(parameter, WORD), buffer.bytes, 4 * WORD);
    return result;
  case SYS_ELAPSED:
    result = __memloom_host(operation, &buffer);
    copy_out(parameter, buffer.bytes, 8);
    return result;
  default:
    __memloom_die("memloom: a semihosting call that is not in the standard cannot reach encoded memory\n", 1);
  }
}
