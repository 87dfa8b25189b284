/* The context is a hash of the calls that led here, so it is the same in every run. No word can
   hold a deep path, so each new value is noted with its parent and its call: in a table, for
   ml_call_path_pop, and in a file, for `memloom path`. */
#include <memloom.h>

/* The program may have its own strlen, and then this code would run in it. */
#define COLD static __attribute__((cold, noinline, no_builtin))
#define READ(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

enum { MOST_PROBES = 64 };

__attribute__((weak)) const char ml_call_path_file[] = "memloom.paths";

struct piece {
  const void *data;
  size_t length;
};

COLD struct piece text(const char *text) {
  size_t length = 0;
  while (text[length])
    length++;
  return (struct piece){text, length};
}

#ifdef __linux__
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEFAULT_BITS 20
char *secure_getenv(const char *name);

/* One system call, so that threads and forked processes do not mix their records. */
static void put(long file, const struct piece *pieces, int count) { syscall(SYS_writev, file, pieces, count); }
static void say(const char *words) { put(STDERR_FILENO, (struct piece[]){text(words)}, 1); }

static const char *file_name(void) {
  const char *chosen = secure_getenv("MEMLOOM_PATHS");
  return chosen ? chosen : ml_call_path_file;
}

/* The low descriptors stay the program's. */
static long create(const char *name) {
  long low = syscall(SYS_openat, AT_FDCWD, name, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
  long high = low < 0 ? low : syscall(SYS_fcntl, low, F_DUPFD_CLOEXEC, 512);
  return high < 0 ? low : (syscall(SYS_close, low), high);
}

static ml_word enter(void) { return (ml_word)errno; }
static void leave(ml_word error) { errno = (int)error; }

static _Bool claim(struct __ml_path *slot, uintptr_t value) {
  return __atomic_compare_exchange_n(&slot->value, &(uintptr_t){0}, value, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
#define PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define PUBLISHED(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#else
#include <memloom/interrupts.h>
#define DEFAULT_BITS 17
enum { HOST_OPEN = 1, HOST_WRITE0 = 4, HOST_WRITE, FOR_WRITING = 5 };
uintptr_t sys_semihost(uintptr_t operation, uintptr_t parameter);
#define HOST(operation, ...) (long)sys_semihost(operation, (uintptr_t)(uintptr_t[]){__VA_ARGS__})

static void put(long file, const struct piece *pieces, int count) {
  for (; count--; pieces++)
    (void)HOST(HOST_WRITE, file, (uintptr_t)pieces->data, pieces->length);
}

static void say(const char *words) { sys_semihost(HOST_WRITE0, (uintptr_t)words); }
static const char *file_name(void) { return ml_call_path_file; }
static long create(const char *name) { return HOST(HOST_OPEN, (uintptr_t)name, FOR_WRITING, text(name).length); }

static ml_word enter(void) { return __ml_mask_interrupts(); }
static void leave(ml_word interrupts) { __ml_restore_interrupts(interrupts); }
static _Bool claim(struct __ml_path *slot, uintptr_t value) { return slot->value = value; }
/* Interrupts are off while a slot changes, and a core may lack atomic instructions. */
#undef READ
#define READ(field) (field)
#define PUBLISH(field, value) ((field) = (value))
#define PUBLISHED(field) (field)
#endif

__attribute__((weak)) struct __ml_path __ml_paths[1 << DEFAULT_BITS];
__attribute__((weak)) const size_t __ml_path_mask = (1 << DEFAULT_BITS) - 1;

static long file = -1;
static _Bool has_started, has_overflowed;

COLD void start(void) {
  if (has_started)
    return;
  has_started = 1;
  const char *name = file_name();
  if (*name && (file = create(name)) >= 0)
    put(file, &(struct piece){"\x89MLPATHS\1\0\0\0", 12}, 1);
  else if (*name)
    say("memloom: call-path cannot create "), say(name), say("\n");
}

/* Before there can be a second thread. */
__attribute__((constructor(101))) static void start_early(void) {
  ml_word state = enter();
  start();
  leave(state);
}

/* Version 1 of the format in docs/formats.md: a record for the call, and one for each inlined call
   around it. */
COLD void write_out(uintptr_t value, uintptr_t parent, const ml_site *call) {
  start();
  for (uint32_t level = 0; call && file >= 0; call = ml_inlined_at(call), level++) {
    struct piece name = text(call->file), function = text(call->function);
    struct {
      uint64_t value, parent;
      uint32_t level, line;
      uint16_t column, is_last;
      uint32_t name_bytes, function_bytes;
    } __attribute__((packed, aligned(4))) record = {
        value, parent, level, call->line, call->column, !ml_inlined_at(call), name.length, function.length};
    put(file, (struct piece[]){{&record, sizeof record}, name, function}, 3);
  }
}

/* The slot that has a value, or else the free one where it belongs. Null if there is neither. */
static struct __ml_path *find(uintptr_t value) {
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    struct __ml_path *slot = &__ml_paths[(value + probe) & __ml_path_mask];
    uintptr_t found = READ(slot->value);
    if (found == value || !found)
      return slot;
  }
  return NULL;
}

COLD _Bool add(struct __ml_path *slot, uintptr_t value, uintptr_t parent, const ml_site *call) {
  ml_word state = enter();
  _Bool is_ours = !READ(slot->value) && claim(slot, value);
  if (is_ours) {
    PUBLISH(slot->parent, parent);
    PUBLISH(slot->call, call);
    write_out(value, parent, call);
  }
  leave(state);
  return is_ours;
}

COLD uintptr_t overflow(void) {
  ml_word state = enter();
  if (!has_overflowed)
    say("memloom: call-path has no room for more paths; raise ML_CALL_PATH_BITS\n");
  has_overflowed = 1;
  leave(state);
  return ML_CALL_PATH_UNKNOWN;
}

/* Of two paths with one hash, the later takes another value. */
COLD uintptr_t look_further(uintptr_t value, uintptr_t parent, const ml_site *call) {
  if (parent == ML_CALL_PATH_UNKNOWN)
    return parent;
  for (;;) {
    struct __ml_path *slot = find(value);
    if (!slot)
      return has_overflowed ? ML_CALL_PATH_UNKNOWN : overflow();
    uintptr_t found = READ(slot->value);
    if (value <= ML_CALL_PATH_UNKNOWN || (found == value && PUBLISHED(slot->call) && slot->parent != parent))
      value += 0x3c6ef373;
    else if (found == value || (!found && add(slot, value, parent, call)))
      return value;
  }
}

uintptr_t ml_next_context(uintptr_t current, const ml_site *call) {
  uintptr_t value = current * (uintptr_t)0x9e3779b97f4a7c13 + (uintptr_t)call->id;
  struct __ml_path *slot = &__ml_paths[value & __ml_path_mask];
  if (__builtin_expect(READ(slot->value) == value && READ(slot->parent) == current, 1))
    return value;
  return look_further(value, current, call);
}

const ml_site *ml_call_path_pop(uintptr_t *path) {
  struct __ml_path *slot = *path > ML_CALL_PATH_UNKNOWN ? find(*path) : NULL;
  const ml_site *call = slot && READ(slot->value) == *path ? PUBLISHED(slot->call) : NULL;
  if (call)
    *path = slot->parent;
  return call;
}
