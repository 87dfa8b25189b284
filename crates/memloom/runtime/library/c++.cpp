/* What freestanding C++ needs beyond picolibc, which has __cxa_atexit and __dso_handle. All of it is
   weak, so that a program may replace any part. Without exceptions, a failed `new` aborts. */
#define _DEFAULT_SOURCE
#include <stddef.h>
#include <stdlib.h>

#define REPLACEABLE __attribute__((weak))

namespace std {
enum class align_val_t : size_t {};
struct nothrow_t {
  explicit nothrow_t() = default;
};
extern const nothrow_t nothrow;
REPLACEABLE const nothrow_t nothrow{};
} // namespace std

using std::align_val_t;
using std::nothrow_t;

/* The compiler counts on more alignment than picolibc's malloc promises. */
static constexpr align_val_t usual{__STDCPP_DEFAULT_NEW_ALIGNMENT__};

static void *allocate(size_t size, align_val_t alignment) {
  size_t unit = size_t(alignment) < sizeof(void *) ? sizeof(void *) : size_t(alignment);
  void *memory;
  return posix_memalign(&memory, unit, size ? size : 1) == 0 ? memory : nullptr;
}

static void *required(void *memory) {
  if (!memory)
    abort();
  return memory;
}

REPLACEABLE void *operator new(size_t size) { return required(allocate(size, usual)); }
REPLACEABLE void *operator new(size_t size, align_val_t alignment) {
  return required(allocate(size, alignment));
}
REPLACEABLE void *operator new(size_t size, const nothrow_t &) noexcept {
  return allocate(size, usual);
}
REPLACEABLE void *operator new(size_t size, align_val_t alignment, const nothrow_t &) noexcept {
  return allocate(size, alignment);
}
REPLACEABLE void operator delete(void *memory) noexcept { free(memory); }
REPLACEABLE void operator delete(void *memory, align_val_t) noexcept { free(memory); }

/* The other forms go through those, so that a program's replacement serves them too. */
REPLACEABLE void *operator new[](size_t size) { return operator new(size); }
REPLACEABLE void *operator new[](size_t size, align_val_t alignment) {
  return operator new(size, alignment);
}
REPLACEABLE void *operator new[](size_t size, const nothrow_t &tag) noexcept {
  return operator new(size, tag);
}
REPLACEABLE void *operator new[](size_t size, align_val_t alignment, const nothrow_t &tag) noexcept {
  return operator new(size, alignment, tag);
}

#define DELETE(form, parameters, ...)                                                              \
  REPLACEABLE void operator form parameters noexcept { operator __VA_ARGS__; }

DELETE(delete, (void *memory, size_t), delete(memory))
DELETE(delete, (void *memory, const nothrow_t &), delete(memory))
DELETE(delete, (void *memory, size_t, align_val_t unit), delete(memory, unit))
DELETE(delete, (void *memory, align_val_t unit, const nothrow_t &), delete(memory, unit))
DELETE(delete[], (void *memory), delete(memory))
DELETE(delete[], (void *memory, align_val_t unit), delete(memory, unit))
DELETE(delete[], (void *memory, size_t), delete[](memory))
DELETE(delete[], (void *memory, const nothrow_t &), delete[](memory))
DELETE(delete[], (void *memory, size_t, align_val_t unit), delete[](memory, unit))
DELETE(delete[], (void *memory, align_val_t unit, const nothrow_t &), delete[](memory, unit))

extern "C" {

/* The ABI gives a guard eight bytes, and the compiler reads the first. */
struct guard {
  unsigned char is_done, is_under_way;
};

/* There are no threads to wait for, so entering an initialisation that is under way cannot end well. */
REPLACEABLE int __cxa_guard_acquire(guard *guard) {
  if (guard->is_done)
    return 0;
  if (guard->is_under_way)
    abort();
  guard->is_under_way = 1;
  return 1;
}

REPLACEABLE void __cxa_guard_release(guard *guard) { guard->is_done = 1; }
REPLACEABLE void __cxa_guard_abort(guard *guard) { guard->is_under_way = 0; }

REPLACEABLE void __cxa_pure_virtual() { abort(); }
REPLACEABLE void __cxa_deleted_virtual() { abort(); }

/* picolibc calls these around the constructors and destructors. On RV64 they must exist. */
REPLACEABLE void _init() {}
REPLACEABLE void _fini() {}

int __cxa_atexit(void (*)(void *), void *, void *);

/* The one thread ends when the program does. */
REPLACEABLE int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *module) {
  return __cxa_atexit(destroy, object, module);
}
}
