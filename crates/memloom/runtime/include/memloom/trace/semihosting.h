/* The recorder's file on bare metal, which the host keeps. With interrupts masked during a record,
   one lane is enough. */
#pragma once
#include <memloom/interrupts.h>

enum { MAY_NEVER_EXIT = true, NAMES_TRIED = 1000 };
enum { HOST_OPEN = 1, HOST_CLOSE, HOST_WRITE0 = 4, HOST_WRITE, HOST_READ, HOST_ERRNO = 0x13, HOST_CMDLINE = 0x15 };
enum { FOR_READING = 1, FOR_WRITING = 5 };

/* picolibc's one instruction sequence, which a codec's runtime stands in for. */
uintptr_t sys_semihost(uintptr_t operation, uintptr_t parameter);
#define HOST(operation, ...) (intptr_t) sys_semihost(operation, (uintptr_t)(uintptr_t[]){__VA_ARGS__})

static char path[1024];
static intptr_t handle;
static volatile uint32_t recording_limit;
static struct lane only_lane;

INLINE volatile uint32_t *shared_limit(void) { return &recording_limit; }
INLINE void commit(struct buffer *buffer, uint64_t word) { buffer->span.commit = word; }
INLINE uint32_t committed(struct buffer *buffer) { return (uint32_t)buffer->span.commit; }
INLINE void watch_forks(void) {}
INLINE void say(const char *text) { sys_semihost(HOST_WRITE0, (uintptr_t)text); }

INLINE ml_word mask_interrupts(void) { return __ml_mask_interrupts(); }
INLINE void restore_interrupts(ml_word interrupts) { __ml_restore_interrupts(interrupts); }
INLINE ml_word lock(void) { return mask_interrupts(); }
INLINE void unlock(ml_word interrupts) { restore_interrupts(interrupts); }

INLINE long host_error(void) { return (long)sys_semihost(HOST_ERRNO, 0); }

/* After a failed write, QEMU's errno is that of some earlier call. */
COLD bool write_pieces(struct piece *pieces, unsigned count) {
  for (; count; count--, pieces++)
    if (pieces->length && HOST(HOST_WRITE, handle, (uintptr_t)pieces->data, pieces->length))
      return fail("cannot write", 0), false;
  return true;
}

/* Whether the file is missing, empty, or an earlier trace. One that cannot be read is a failure. */
COLD bool may_replace(size_t length) {
  char magic[MAGIC_BYTES];
  intptr_t file = HOST(HOST_OPEN, (uintptr_t)path, FOR_READING, length);
  if (file < 0) {
    long error = host_error();
    if (error != NO_SUCH_FILE)
      fail("cannot create", error);
    return !has_failed;
  }
  intptr_t unread = HOST(HOST_READ, file, (uintptr_t)magic, sizeof magic);
  HOST(HOST_CLOSE, file);
  return unread == sizeof magic || (!unread && has_prefix(magic, MAGIC));
}

COLD bool open_file(void) {
  char *limit = path + sizeof path, *end = path;
  if (HOST(HOST_CMDLINE, (uintptr_t)path, sizeof path))
    *path = 0;
  /* In the first word, as in all, a backslash protects the next character. */
  for (const char *from = path; *from && *from != ' '; *end++ = *from++)
    from += *from == '\\' && from[1];
  *end = 0;
  append(started.program, started.program + sizeof started.program, last_component(path));
  const char *name = chosen_name;
  end = append(path, limit, name ? name : *started.program ? started.program : "memloom");
  char *end_of_name = end = append(end, limit, name ? "" : ".mltrace");
  for (unsigned attempt = 1; !may_replace((size_t)(end - path)); attempt++) {
    if (has_failed)
      return false;
    if (attempt == NAMES_TRIED)
      return *end_of_name = 0, fail("cannot create", FILE_EXISTS), false;
    end = append_number(append(end_of_name, limit, "."), limit, attempt);
  }
  if ((handle = HOST(HOST_OPEN, (uintptr_t)path, FOR_WRITING, (uintptr_t)(end - path))) < 0)
    return fail("cannot create", host_error()), false;
  if (end != end_of_name)
    say("memloom: a file that is not a trace is in the way, so the trace is "), say(path), say("\n");
  return true;
}

/* Only an exception within a record finds the lane held. */
COLD struct lane *another_lane(void *frame) {
  (void)frame;
  if (lanes)
    return lost++, NULL;
  set_up_lane(&only_lane, shared_limit(), 1);
  only_lane.writes_through = has_ended;
  return &only_lane;
}
