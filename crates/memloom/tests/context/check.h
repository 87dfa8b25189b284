/* For programs under lines.c. */
#include <memloom.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif
/* From probe.S: they put the register in `seen`. */
extern volatile uintptr_t seen;
void probe(void);
void probe_variadic(int count, ...);
/* Calls with 12345 in every temporary register and the context's. Returns what that then holds. */
uintptr_t call_from_outside(void (*function)(void));
/* From other.c: they return what they received. */
uintptr_t other(void), other_weak(void), other_alias(void);
#ifdef __cplusplus
}
#endif

#define APART __attribute__((noinline))
/* What a call on this line must pass in a function that received `own`. */
#define NEXT(own) ((uintptr_t)(own) * 1000 + __LINE__)
#define EQUAL(found, expected)                                                                     \
  do {                                                                                             \
    unsigned long a_ = (found), b_ = (expected);                                                   \
    if (a_ != b_)                                                                                  \
      printf("%s:%d: %lu, not %lu\n", __FILE_NAME__, __LINE__, a_, b_), exit(1);                   \
  } while (0)
#define SEES(call, expected)                                                                       \
  do {                                                                                             \
    seen = -1;                                                                                     \
    call;                                                                                          \
    EQUAL(seen, expected);                                                                         \
  } while (0)
