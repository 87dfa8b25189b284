/* As `trace`, and records each access's value too. */
#define ML_TRACE_VALUES 1
#include <memloom/trace/recorder.h>
