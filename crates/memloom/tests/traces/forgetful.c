/* Has room for fewer sites than walk.c has. */
#define ML_TRACE_SITES 16
#define ML_TRACE_VALUES 1
#include <memloom/trace/recorder.h>
