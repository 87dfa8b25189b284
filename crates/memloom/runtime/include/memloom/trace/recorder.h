/* The hooks of the policy `trace`. A policy file may define these before it includes this:
     ML_TRACE_VALUES  1 to record values too
     ML_TRACE_SITES   how many sites a thread keeps predictions for, before it starts afresh

   A lane is one stream of records, with its predictor and its buffer. A thread writes to its current
   lane without a lock, and commits each record by one store. All else happens under `lock`, with
   signals or interrupts held back.

   A signal handler that interrupts a record finds the lane held. It writes out what is committed
   there, and makes another lane the thread's current one, so the thread's order is kept.

   Nothing here calls the C library from a hook, so errno and its locks are left alone. */
#pragma once

#ifndef ML_TRACE_VALUES
#define ML_TRACE_VALUES 0
#endif

#ifdef __linux__
#ifndef ML_TRACE_SITES
#define ML_TRACE_SITES 131072
#endif
#define BUFFER_BYTES 32768
#define CONTEXTS 1024
#define CHECKSUM_TABLES 8
/* Any other model may call malloc. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#else
#ifndef ML_TRACE_SITES
#define ML_TRACE_SITES 8192
#endif
#define BUFFER_BYTES 6144
#define CONTEXTS 256
#define CHECKSUM_TABLES 1
#define PER_THREAD
#endif

#include "format.h"

/* A guard would drop the accesses of a signal handler that interrupts a record. */
ML_HOOK_GUARD(0);

/* Linux and semihosting hosts agree on these. */
enum { NO_SUCH_FILE = 2, NOT_ALLOWED = 13, FILE_EXISTS = 17, DISK_FULL = 28 };
enum { FULL = 8 * (BUFFER_BYTES - LONGEST_RECORD_BYTES) };

struct lane {
  void *volatile holder;          /* the frame of the hook that is writing a record */
  const volatile uint32_t *limit; /* FULL while recording, and otherwise 0 */
  struct buffer *buffer;
  uint32_t seal, written;
  volatile bool writes_through; /* since nothing will come to empty its buffer */
  bool is_inherited;            /* from before a fork */
  long owner, offset;           /* its thread's id, and where in the file its buffer is */
  struct lane *next;
  struct buffer own_buffer;
  struct predictor predictor;
};

struct piece {
  const void *data;
  size_t length;
};

static PER_THREAD struct lane *volatile current;
static struct lane *lanes;
static volatile bool is_stopped, has_failed;
static bool has_begun, is_open, has_ended;
static uint64_t lost;
static struct start started = {.has_values = ML_TRACE_VALUES, .pointer_bytes = sizeof(void *)};

/* ml_trace_start defines this. Read through a variable, since code cannot reach a null address. */
extern const char __memloom_trace_waits[] __attribute__((weak));
extern const char ml_trace_file[] __attribute__((weak));
static const char *const volatile waits = __memloom_trace_waits, *const volatile chosen_name = ml_trace_file;

static bool write_chunk(uint32_t kind, const struct piece *pieces, unsigned count);
static void flush(struct lane *lane);
static void empty(struct lane *lane, uint32_t thread);
static void fail(const char *problem, long error);

/* Returns the new end, and cuts off what does not fit before `limit`. */
COLD char *append(char *end, const char *limit, const char *text) {
  while (*text && end + 1 < limit)
    *end++ = *text++;
  *end = 0;
  return end;
}

COLD char *append_number(char *end, const char *limit, unsigned long number) {
  char digit[] = {(char)('0' + number % 10), 0};
  return append(number > 9 ? append_number(end, limit, number / 10) : end, limit, digit);
}

COLD const char *last_component(const char *path) {
  for (const char *letter = path; *letter; letter++)
    if (*letter == '/')
      path = letter + 1;
  return path;
}

COLD bool has_prefix(const char *text, const char *prefix) {
  while (*prefix && *text == *prefix)
    text++, prefix++;
  return !*prefix;
}

INLINE void set_up_lane(struct lane *lane, const volatile uint32_t *limit, uint32_t thread) {
  lane->limit = limit, lane->buffer = &lane->own_buffer;
  lane->buffer->span.lane = lanes ? lanes->own_buffer.span.lane + 1 : 0;
  begin_predicting(&lane->predictor);
  empty(lane, thread);
  lane->next = lanes, lanes = lane;
}

#ifdef __linux__
#include "linux.h"
#else
#include "semihosting.h"
#endif

COLD void fail(const char *problem, long error) {
  has_failed = true, *shared_limit() = 0;
  for (struct lane *lane = lanes; lane; lane = lane->next)
    lane->buffer->span.error = (uint64_t)error;
  char number[24];
  append_number(number, number + sizeof number, (unsigned long)error);
  const char *cause = error == NO_SUCH_FILE ? "no such directory"
                      : error == NOT_ALLOWED ? "permission denied"
                      : error == DISK_FULL ? "the disk is full"
                                           : NULL;
  say("memloom: "), say(problem), say(" the trace "), say(path);
  if (error)
    say(cause ? " (" : " (errno "), say(cause ? cause : number), say(")");
  say(", so the program goes on untraced\n");
}

COLD bool write_chunk(uint32_t kind, const struct piece *pieces, unsigned count) {
  struct chunk chunk = {kind, 0, 0, 0};
  struct piece all[4];
  all[0] = (struct piece){&chunk, sizeof chunk};
  for (unsigned index = 0; index < count; index++) {
    all[index + 1] = pieces[index];
    chunk.length += (uint32_t)pieces[index].length;
    if (kind != CHUNK_BUFFER)
      chunk.checksum = checksum(chunk.checksum, pieces[index].data, pieces[index].length);
  }
  chunk.own_checksum = checksum(0, &chunk, offsetof(struct chunk, own_checksum));
  if (has_failed || !write_pieces(all, count + 1))
    return false;
  /* A trace is whole if this is its last chunk, and other threads may outlast the destructors. */
  return !has_ended || kind == CHUNK_END || write_chunk(CHUNK_END, &(struct piece){&lost, sizeof lost}, 1);
}

/* Writes what is committed. The lane's owner may be adding to it meanwhile. */
COLD void flush(struct lane *lane) {
  struct buffer *buffer = lane->buffer;
  uint32_t used = committed(buffer), first = lane->written / 64;
  if (used == lane->written)
    return;
  struct span span = {buffer->span.lane, buffer->span.thread, buffer->span.position + 64 * first, 0, 0};
  span.commit = commit_of(used - 64 * first, seal_of(&span));
  uint64_t last = buffer->words[used / 64] & ((1ull << used % 64) - 1);
  struct piece pieces[] = {{&span, sizeof span}, {buffer->words + first, 8 * (used / 64 - first)}, {&last, 8}};
  if (write_chunk(CHUNK_RECORDS, pieces, 3))
    lane->written = used;
}

/* For a lane that is flushed, and that nobody is writing to. It becomes the given thread's. */
COLD void empty(struct lane *lane, uint32_t thread) {
  struct buffer *buffer = lane->buffer;
  buffer->span.position += lane->written, buffer->span.thread = thread;
  lane->seal = seal_of(&buffer->span), lane->written = 0;
  commit(buffer, commit_of(0, lane->seal));
  buffer->words[0] = 0;
  if (lane->holder) {
    /* A record was abandoned, perhaps with the predictor half updated. */
    uint32_t used = put_forget((struct bits){buffer->words, 0}, &lane->predictor).used;
    commit(buffer, commit_of(used, lane->seal));
    lane->holder = NULL;
  }
}

COLD bool open_once(void) {
  if (!has_begun) {
    has_begun = true, is_stopped = waits != NULL;
    fill_checksum_tables();
  }
  if (!is_open && !has_failed) {
    static const struct {
      char magic[MAGIC_BYTES] __attribute__((nonstring));
      uint64_t version;
    } header = {MAGIC, VERSION};
    is_open = open_file() && write_pieces(&(struct piece){&header, sizeof header}, 1) &&
              write_chunk(CHUNK_START, &(struct piece){&started, sizeof started}, 1);
    *shared_limit() = is_open && !is_stopped ? FULL : 0;
  }
  return !has_failed;
}

/* Gives the thread a current lane that is free and has room, if the access is to be recorded. */
COLD bool make_room(void *frame) {
  ml_word signals = lock();
  struct lane *lane = NULL;
  if (open_once() && !is_stopped) {
    if ((lane = current))
      flush(lane);
    if (!lane || lane->holder)
      lane = another_lane(frame);
    else if (!has_failed)
      empty(lane, lane->buffer->span.thread);
    if (lane)
      current = lane;
  }
  bool has_room = lane && !has_failed;
  unlock(signals);
  return has_room;
}

COLD void write_through(struct lane *lane) {
  ml_word signals = lock();
  if (!lane->is_inherited)
    flush(lane);
  unlock(signals);
}

/* Out of line, so that an access costs the program's code only a call. */
static __attribute__((noinline)) void record(uintptr_t address, size_t size, const ml_site *site,
                                             uintptr_t context, uint64_t value) {
  void *frame = __builtin_frame_address(0);
  ml_word interrupts = mask_interrupts();
  do {
    struct lane *lane = current;
    if (RARELY(!lane || lane->holder))
      continue;
    lane->holder = frame;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct buffer *buffer = lane->buffer;
    struct bits bits = {buffer->words, (uint32_t)buffer->span.commit};
    if (RARELY(bits.used >= *lane->limit)) {
      lane->holder = NULL;
      continue;
    }
    put_access(&bits, &lane->predictor, address, size, value, site, context);
    commit(buffer, commit_of(bits.used, lane->seal));
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    lane->holder = NULL;
    if (RARELY(lane != current || lane->writes_through))
      write_through(lane);
    break;
  } while (!is_stopped && !has_failed && make_room(frame));
  restore_interrupts(interrupts);
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  record((uintptr_t)address, size, site, ml_context(), ML_TRACE_VALUES ? value : 0);
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  record((uintptr_t)address, size, site, ml_context(), ML_TRACE_VALUES ? value : 0);
}

COLD void flush_all(bool is_end) {
  /* The caller has probably joined the others, so its own accesses are the latest. */
  for (struct lane *lane = lanes; lane; lane = lane->next)
    if (lane != current)
      flush(lane);
  if (current)
    flush(current);
  if (is_end)
    write_chunk(CHUNK_END, &(struct piece){&lost, sizeof lost}, 1);
}

__attribute__((noinline)) void __memloom_trace_switch(int is_on) {
  static bool was_called;
  ml_word signals = lock();
  bool is_usable = open_once();
  if (is_stopped && !is_on && !was_called)
    say("memloom: nothing was traced before ml_trace_stop, since the program waits for ml_trace_start\n");
  was_called = true;
  if (is_usable && is_stopped == !!is_on) {
    is_stopped = !is_on, *shared_limit() = is_on ? FULL : 0;
    if (!is_on)
      flush_all(MAY_NEVER_EXIT);
    else if (MAY_NEVER_EXIT)
      write_chunk(CHUNK_RESUME, NULL, 0);
  }
  unlock(signals);
}

/* Even a run that records nothing must replace the last run's trace. */
__attribute__((constructor(101))) static void begin_trace(void) {
  watch_forks();
  ml_word signals = lock();
  open_once();
  unlock(signals);
}

__attribute__((destructor(101))) static void end_trace(void) {
  ml_word signals = lock();
  if (is_open) {
    for (struct lane *lane = lanes; lane; lane = lane->next)
      lane->writes_through = lane->buffer == &lane->own_buffer;
    flush_all(true);
    has_ended = true;
  }
  unlock(signals);
}
