/* Each call is the first to its function, at which lazy binding would run. */
#include "check.h"
#include <dlfcn.h>

uintptr_t call_back(uintptr_t own, uintptr_t (*function)(void));
static uintptr_t own_function(void) { return ml_context(); }

int main(void) {
  EQUAL(call_back(NEXT(0), own_function), NEXT(0));
  EQUAL(other_weak(), NEXT(0));
  SEES(probe_variadic(0), NEXT(0));
  uintptr_t (*found)(void) = dlsym(dlopen("./late.so", RTLD_LAZY), "other");
  EQUAL(found(), NEXT(0));
  puts("done");
}
