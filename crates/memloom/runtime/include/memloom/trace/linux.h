/* The recorder's file, threads and processes on Linux.

   Each lane's buffer is a part of the file, mapped into memory. So whatever ends the process, the
   file has every committed record. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { MAY_NEVER_EXIT = false, LARGEST_PAGE = 65536, LANES_PROBED = 16, NAMES_TRIED = 1000 };

extern char **environ, *program_invocation_short_name;

/* Returns an error as a negative number. */
#define SYSTEM(...) SYSTEM_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_PADDED(name, a, b, c, d, e, f, ...)                                                 \
  system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

INLINE long system_call(long number, long a, long b, long c, long d, long e, long f) {
#ifdef __x86_64__
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
#else
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
#endif
}

/* Lies in a page that the kernel clears in a child, even after a fork that runs no handlers. */
struct process {
  volatile uint32_t limit;
  uint32_t lock;
  bool is_known;
};

static char room_for_process[2 * LARGEST_PAGE];
static char path[4096], *end_of_name; /* after which a child or a later program adds its number */
static long descriptor = -1, file_length;
static struct stat identity;
static uint32_t threads;
static struct lane *next_probed;
static bool is_child;

INLINE struct process *this_process(void) {
  return (struct process *)(((uintptr_t)room_for_process + LARGEST_PAGE - 1) & -(uintptr_t)LARGEST_PAGE);
}

INLINE volatile uint32_t *shared_limit(void) { return &this_process()->limit; }
INLINE ml_word mask_interrupts(void) { return 0; }
INLINE void restore_interrupts(ml_word interrupts) { (void)interrupts; }

INLINE void commit(struct buffer *buffer, uint64_t word) {
  __atomic_store_n(&buffer->span.commit, word, __ATOMIC_RELEASE);
}

INLINE uint32_t committed(struct buffer *buffer) {
  return (uint32_t)__atomic_load_n(&buffer->span.commit, __ATOMIC_ACQUIRE);
}

COLD void say(const char *text) {
  size_t length = 0;
  while (text[length])
    length++;
  SYSTEM(write, 2, text, length);
}

/* The program may have closed the descriptor, and its number may now be another file's. */
COLD bool is_trace(long candidate) {
  struct stat status;
  return SYSTEM(fstat, candidate, &status) == 0 && status.st_dev == identity.st_dev &&
         status.st_ino == identity.st_ino;
}

/* Maps the pages around a buffer: those of the file, or with a descriptor of -1, blank ones. */
COLD long map_buffer(uintptr_t address, long file, long offset) {
  long before = offset % LARGEST_PAGE, kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED : MAP_SHARED;
  long start = SYSTEM(mmap, address ? address - before : 0, before + sizeof(struct buffer),
                      PROT_READ | PROT_WRITE, kind, file, offset - before);
  return start < 0 ? start : start + before;
}

COLD void forget_parent(void) {
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    /* Blank and not unmapped, since the fork may be in a handler that interrupted a record. */
    if (lane->buffer != &lane->own_buffer)
      map_buffer((uintptr_t)lane->buffer, -1, lane->offset);
    lane->is_inherited = true;
  }
  if (is_trace(descriptor))
    SYSTEM(close, descriptor);
  current = lanes = next_probed = NULL;
  descriptor = -1, file_length = threads = 0;
  is_child = true, is_open = has_ended = false;
}

COLD ml_word lock(void) {
  ml_word all = ~0ul, signals;
  SYSTEM(rt_sigprocmask, SIG_SETMASK, &all, &signals, sizeof all);
  struct process *process = this_process();
  /* 2 says that others may be waiting. */
  if (!__sync_bool_compare_and_swap(&process->lock, 0, 1))
    while (__atomic_exchange_n(&process->lock, 2, __ATOMIC_ACQUIRE))
      SYSTEM(futex, &process->lock, FUTEX_WAIT_PRIVATE, 2);
  if (!process->is_known) {
    process->is_known = true;
    SYSTEM(madvise, process, LARGEST_PAGE, MADV_WIPEONFORK);
    if (has_begun)
      forget_parent();
  }
  return signals;
}

COLD void unlock(ml_word signals) {
  if (__atomic_exchange_n(&this_process()->lock, 0, __ATOMIC_RELEASE) == 2)
    SYSTEM(futex, &this_process()->lock, FUTEX_WAKE_PRIVATE, 1);
  SYSTEM(rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof signals);
}

/* For where the kernel, or an emulator, has not cleared the page. */
static void after_fork(void) {
  struct process *process = this_process();
  if (process->is_known && (!is_open || (uint64_t)SYSTEM(getpid) != started.process))
    process->limit = process->lock = process->is_known = 0;
  unlock(lock());
}

INLINE void watch_forks(void) { pthread_atfork(NULL, NULL, after_fork); }

/* Keeps the descriptor far from the numbers that the program gets. */
COLD void keep_descriptor(long low) {
  long high = -1;
  for (long least = 1000; high < 0 && least > 2; least = least * 7 / 8)
    high = SYSTEM(fcntl, low, F_DUPFD_CLOEXEC, least);
  if (high >= 0)
    SYSTEM(close, low);
  descriptor = high >= 0 ? high : low;
}

COLD long open_path(int flags) {
  struct stat status;
  /* A writer that also reads would never learn that a pipe's reader has gone. */
  bool is_stream = SYSTEM(newfstatat, AT_FDCWD, path, &status) == 0 && !S_ISREG(status.st_mode);
  flags |= (is_stream ? O_WRONLY : O_RDWR) | O_APPEND | O_CLOEXEC | O_NOCTTY;
  return SYSTEM(openat, AT_FDCWD, path, flags, 0666);
}

/* Returns an errno. */
COLD long find_file_again(void) {
  long file = S_ISREG(identity.st_mode) ? open_path(0) : -EBADF;
  if (file < 0)
    return -file;
  if (!is_trace(file))
    return SYSTEM(close, file), ESTALE;
  return keep_descriptor(file), 0;
}

COLD bool write_pieces(struct piece *pieces, unsigned count) {
  long error = is_trace(descriptor) ? 0 : find_file_again();
  while (count && !error) {
    long done = SYSTEM(writev, descriptor, pieces, count);
    if (done <= 0) {
      error = done == -EINTR ? 0 : done ? -done : EIO;
      continue;
    }
    file_length += done;
    for (; count && (size_t)done >= pieces->length; count--)
      done -= (long)pieces++->length;
    if (count)
      pieces->data = (const char *)pieces->data + done, pieces->length -= (size_t)done;
  }
  if (error)
    fail("cannot write", error);
  if (error == EPIPE || error == EFBIG) {
    /* These come with a signal, which would end the program. */
    static const struct timespec at_once;
    ml_word raised = 1ul << ((error == EPIPE ? SIGPIPE : SIGXFSZ) - 1);
    SYSTEM(rt_sigtimedwait, &raised, NULL, &at_once, sizeof raised);
  }
  return !error;
}

/* When the process started, which tells it from an earlier one of the same number. */
COLD uint64_t birth(void) {
  char text[512];
  long file = SYSTEM(openat, AT_FDCWD, "/proc/self/stat", O_RDONLY | O_CLOEXEC);
  long length = SYSTEM(read, file, text, sizeof text), field = 0;
  SYSTEM(close, file);
  uint64_t ticks = 0;
  for (long index = 0; index < length; index++)
    if (text[index] == ')')
      field = 2, ticks = 0;
    else if (text[index] == ' ')
      field++;
    else if (field == 22)
      ticks = 10 * ticks + (uint64_t)(text[index] - '0');
  return ticks;
}

enum contents { NOTHING, EARLIER_TRACE, OWN_TRACE, OTHER_DATA };

COLD enum contents contents_of(long file) {
  struct {
    char magic[16];
    struct chunk chunk;
    uint64_t process, birth;
  } head;
  long length = SYSTEM(pread64, file, &head, sizeof head, 0);
  if (length < MAGIC_BYTES || !has_prefix(head.magic, MAGIC))
    return length ? OTHER_DATA : NOTHING;
  bool is_own = length == sizeof head && head.process == started.process && head.birth == started.birth;
  return is_own ? OWN_TRACE : EARLIER_TRACE;
}

/* An absolute one, since the program may change its directory. Returns whether it fits. */
COLD bool set_name(const char *name) {
  char *end = path, *limit = path + sizeof path - 32;
  long length = name && *name == '/' ? 0 : SYSTEM(getcwd, path, limit - path - 2);
  if (length > 0)
    end = append(path + length - 1, limit, "/");
  end = append(end, limit, name ? name : *started.program ? started.program : "memloom");
  end_of_name = append(end, limit, name ? "" : ".mltrace");
  return end_of_name + 1 < limit;
}

COLD void add_numbers(unsigned attempt) {
  char *limit = path + sizeof path, *end = append_number(append(end_of_name, limit, "."), limit, started.process);
  if (attempt)
    append_number(append(end, limit, "."), limit, attempt);
}

/* Opens the file of the chosen name, unless another process is writing it or it must be kept. */
COLD long claim_name(bool *has_other_data) {
  /* A child that has called exec: the name is its parent's, even if that has ended. */
  add_numbers(0);
  long file = SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool is_parents = contents_of(file) == OWN_TRACE;
  SYSTEM(close, file);
  *end_of_name = 0;
  if ((file = is_parents ? -EEXIST : open_path(O_CREAT)) < 0)
    return file;
  SYSTEM(fstat, file, &identity);
  bool is_unclaimed = S_ISCHR(identity.st_mode) || SYSTEM(flock, file, LOCK_EX | LOCK_NB) != -EWOULDBLOCK;
  enum contents contents = S_ISREG(identity.st_mode) ? contents_of(file)
                           : S_ISBLK(identity.st_mode) ? OTHER_DATA
                                                       : NOTHING;
  if (is_unclaimed && (contents == NOTHING || (contents == EARLIER_TRACE && SYSTEM(ftruncate, file, 0) == 0)))
    return file;
  *has_other_data = contents == OTHER_DATA;
  SYSTEM(close, file);
  return -EEXIST;
}

COLD bool open_file(void) {
  started.process = (uint64_t)SYSTEM(getpid), started.birth = birth();
  long file = -EEXIST;
  bool has_other_data = false;
  if (!is_child) {
    const char *name = chosen_name, *program = program_invocation_short_name;
    append(started.program, started.program + sizeof started.program, program ? last_component(program) : "");
    for (char **variable = environ; variable && *variable; variable++)
      if (has_prefix(*variable, "MEMLOOM_TRACE=") && (*variable)[sizeof "MEMLOOM_TRACE"])
        name = *variable + sizeof "MEMLOOM_TRACE";
    /* Whoever runs a privileged program must not choose a file for it, or learn its addresses. */
    bool is_privileged = SYSTEM(getuid) != SYSTEM(geteuid) || SYSTEM(getgid) != SYSTEM(getegid);
    file = !set_name(name) ? -ENAMETOOLONG : is_privileged ? -EPERM : claim_name(&has_other_data);
  }
  /* There may be no place for files beside a pipe or a device. */
  if (file == -EEXIST && identity.st_mode && !S_ISREG(identity.st_mode))
    set_name(NULL);
  for (unsigned attempt = 0; file == -EEXIST && attempt < NAMES_TRIED; attempt++) {
    add_numbers(attempt);
    file = SYSTEM(openat, AT_FDCWD, path, O_RDWR | O_APPEND | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    SYSTEM(flock, file, LOCK_EX | LOCK_NB);
  }
  if (file < 0)
    return fail("cannot create", -file), false;
  if (has_other_data)
    say("memloom: a file that is not a trace is in the way, so the trace is "), say(path), say("\n");
  SYSTEM(fstat, file, &identity);
  keep_descriptor(file);
  return true;
}

COLD struct lane *new_lane(uint32_t thread) {
  long memory = SYSTEM(mmap, NULL, sizeof(struct lane), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  if (memory < 0)
    return fail("has no memory for", -memory), NULL;
  struct lane *lane = (struct lane *)memory;
  set_up_lane(lane, shared_limit(), thread);
  /* Written and not just reserved, so that a full disk shows here and not as a fault. */
  long offset = file_length + (long)sizeof(struct chunk), mapped = -1;
  if (S_ISREG(identity.st_mode) && write_chunk(CHUNK_BUFFER, &(struct piece){lane->buffer, sizeof *lane->buffer}, 1))
    mapped = map_buffer(0, descriptor, offset);
  if (mapped >= 0)
    lane->buffer = (struct buffer *)mapped, lane->offset = offset;
  lane->writes_through = has_ended && mapped < 0;
  return lane;
}

/* Asking the kernel spares a destructor for each thread, after which hooks could still run. */
COLD struct lane *lane_of_ended_thread(void) {
  struct lane *first = NULL;
  for (unsigned probes = 0; lanes && probes < LANES_PROBED; probes++) {
    struct lane *lane = next_probed ? next_probed : lanes;
    if (lane == first)
      break;
    first = first ? first : lane, next_probed = lane->next;
    if (SYSTEM(tgkill, started.process, lane->owner, 0) == -ESRCH)
      return lane;
  }
  return NULL;
}

/* A record whose frame lies where a later one's does has been left, by a handler's longjmp. */
INLINE bool is_free(struct lane *lane, void *frame) {
  return !lane->holder || lane->holder == frame || (lane != current && lane->holder == current->holder);
}

/* For a new thread, or one whose current lane is held. */
COLD struct lane *another_lane(void *frame) {
  uint32_t thread = current ? current->buffer->span.thread : ++threads;
  /* A child of vfork runs as its parent's thread. */
  long owner = current ? current->owner : SYSTEM(getpid) == (long)started.process ? SYSTEM(gettid) : 0;
  struct lane *lane = current ? lanes : NULL;
  while (lane && (lane->buffer->span.thread != thread || !is_free(lane, frame)))
    lane = lane->next;
  if (lane || (lane = lane_of_ended_thread())) {
    flush(lane);
    if (!has_failed)
      empty(lane, thread);
  } else if (!(lane = new_lane(thread))) {
    return NULL;
  }
  lane->owner = owner;
  return lane;
}
