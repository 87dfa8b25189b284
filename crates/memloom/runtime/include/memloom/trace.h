/* For programs that are traced. Without --policy=trace all this does nothing. */

/* A program may define this to name its trace. On Linux, MEMLOOM_TRACE overrides it. */
extern const char ml_trace_file[];

__attribute__((weak, visibility("default"))) void __memloom_trace_switch(int is_on);

/* Starts recording, in all threads. A program that has this call anywhere records nothing before it. */
static __inline__ void ml_trace_start(void) {
  __asm__ __volatile__(".weak __memloom_trace_waits\n.set __memloom_trace_waits, 1");
  if (__memloom_trace_switch)
    __memloom_trace_switch(1);
}

/* Stops recording, in all threads, and writes out what has been recorded. */
static __inline__ void ml_trace_stop(void) {
  if (__memloom_trace_switch)
    __memloom_trace_switch(0);
}
