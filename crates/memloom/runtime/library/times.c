/* picolibc refers to these weakly, and on RV64 the link must define them. Its own definitions come
   with fstat, which would clash with a program's. */
#include <sys/time.h>

__attribute__((weak)) struct timeval __semihost_creat_time, __semihost_write_time;
