#include "check.h"

uintptr_t __real_other(void);

uintptr_t __wrap_other(void) {
  uintptr_t own = ml_context();
  EQUAL(__real_other(), NEXT(own));
  return own + 1;
}

int main(void) {
  EQUAL(other(), NEXT(0) + 1);
  puts("done");
}
