/* Records the address, size and site of every access, for `memloom trace`. */
#include <memloom/trace/recorder.h>
