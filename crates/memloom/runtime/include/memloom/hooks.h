/* Hooks on loads and stores. */

/* For policies. */

/* A policy defines either or both. The first runs after a load and the second before a store.
   `size` is 1, 2, 4 or 8, and `value` has zeros above that. Any other access comes in pieces. */
void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site);
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site);

/* Filters for this policy's hooks, as for --hook-only and --hook-skip: "function:parse_*". */
#define ML_HOOK_ONLY(filter) __ML_DECLARE("hook-only", filter)
#define ML_HOOK_SKIP(filter) __ML_DECLARE("hook-skip", filter)

/* While a guarded hook runs, its thread enters no guarded hook, and errno is kept. Hooks that can
   call a function outside their policy are guarded, unless this says 0; others only if it says 1. */
#define ML_HOOK_GUARD(is_on) __ML_DECLARE("hook-guard", __ML_NUMBER(is_on))

/* For programs. */

/* Hooks at the machine level start by themselves before the constructors, or else at `main`. A
   program with neither calls this, once start-up has prepared memory. */
void ml_start_hooks(void);

/* On a function: hooks do not see its accesses. */
#define ML_UNHOOKED __attribute__((noinline, disable_sanitizer_instrumentation))
