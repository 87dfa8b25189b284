/* A value that is in a register at every call. */

/* For policies. */

/* Without this it is t6 on RISC-V (t2 on RV32E), r11 on x86-64, and x14 on AArch64. */
#define ML_CONTEXT_REGISTER(name) __ML_DECLARE("context-register", name)

/* What the callee gets, from what the caller got. It is inlined before each call. */
uintptr_t ml_next_context(uintptr_t current, const ml_site *call);

/* For a call's site in an inlined function: the site of the call that was inlined. Otherwise null. */
static __inline__ const ml_site *ml_inlined_at(const ml_site *call) {
  struct __ml_call {
    ml_site site;
    const ml_site *inlined_at;
  };
  return call->flags & ML_SITE_CALL ? ((const struct __ml_call *)call)->inlined_at : NULL;
}

/* For programs and hooks. */

/* What this function got. It is 0 if the caller takes no part, or no policy has a context. */
#if defined __ML_POLICY || defined __ML_CONTEXT
uintptr_t ml_context(void) __attribute__((__nothrow__));
#else
static __inline__ uintptr_t ml_context(void) { return 0; }
#endif

/* For programs under the policy `call-path`. */

/* Returns the innermost call of a path, and leaves the rest of the path. Null at its end. */
const ml_site *ml_call_path_pop(uintptr_t *path);

/* What a function gets when there is no room for its path. */
#define ML_CALL_PATH_UNKNOWN ((uintptr_t)1)

struct __ml_path {
  uintptr_t value, parent;
  const ml_site *call;
};

/* In one file of the program: makes room for 2 to the power of `bits` paths. */
#define ML_CALL_PATH_BITS(bits)                                                                    \
  struct __ml_path __ml_paths[(size_t)1 << (bits)];                                                \
  const size_t __ml_path_mask = ((size_t)1 << (bits)) - 1
extern struct __ml_path __ml_paths[];
extern const size_t __ml_path_mask;

/* The program may define this: the file that gets the paths, or "" for none. */
extern const char ml_call_path_file[];
