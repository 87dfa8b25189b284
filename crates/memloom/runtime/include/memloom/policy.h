/* What all kinds of policy share. */

/* One register wide. */
typedef uintptr_t ml_word;

/* Who made an access. Hooks at the IR level see only the first. */
enum {
  ML_ORIGIN_PROGRAM,
  ML_ORIGIN_SPILL,
  ML_ORIGIN_FRAME, /* a register that a prologue saves or an epilogue restores */
  ML_ORIGIN_STACK_ARGUMENT,
  ML_ORIGIN_VARARGS,
  ML_ORIGIN_JUMP_TABLE,
  ML_ORIGIN_CONSTANT_POOL,
  ML_ORIGIN_OUTLINED,
  ML_ORIGIN_INLINE_ASSEMBLY,
  ML_ORIGIN_OBJECT,  /* an assembly file, or an object from another compiler */
  ML_ORIGIN_LIBRARY  /* the C library, its start-up file, or libgcc */
};

enum {
  ML_SITE_STORE = 1,
  ML_SITE_VOLATILE = 2,
  ML_SITE_ATOMIC = 4,
  ML_SITE_PART = 8, /* one piece of a copy, a fill, or an access of more than eight bytes */
  ML_SITE_CALL = 16
};

/* A place in the program that loads, stores or calls. No text is null. */
typedef struct {
  uint64_t id; /* the same from build to build */
  const char *file, *function, *tag;
  uint32_t line;
  uint16_t column;
  uint8_t origin, flags;
} ml_site;

#define __ML_PASTE(first, second) first##second
#define __ML_JOIN(first, second) __ML_PASTE(first, second)

/* Tells memloom something about a policy. Each field is a text, a function, or an __ML_NUMBER. A
   program may include the same lines, and there they do nothing. */
#ifdef __ML_POLICY
#define __ML_DECLARE(kind, ...)                                                                    \
  const void *const __ML_JOIN(__memloom_declaration_, __COUNTER__)[] = {                           \
      kind, __FILE_NAME__, __ML_NUMBER(__LINE__), __VA_ARGS__, ""}
#else
#define __ML_DECLARE(kind, ...) struct __memloom_declaration
#endif
#define __ML_NUMBER(number) ((const void *)(uintptr_t)(number))
