#include "check.h"

struct Guard {
  uintptr_t own;
  APART ~Guard() { EQUAL(ml_context() / 1000, own); }
};

struct Shape {
  virtual uintptr_t received() { return ml_context(); }
};
struct Named {
  virtual uintptr_t name() = 0;
};
struct Square : Shape, Named {
  uintptr_t name() override { return ml_context(); }
};

static volatile int yes = 1;

APART static void thrower(uintptr_t own) {
  Guard guard{own};
  SEES(probe(), NEXT(own));
  if (yes)
    throw 7;
}

APART static void catcher(uintptr_t own) {
  try {
    SEES(probe(), NEXT(own));
    thrower(NEXT(own));
    abort();
  } catch (int) {
    EQUAL(ml_context(), own);
    SEES(probe(), NEXT(own));
  }
  SEES(probe(), NEXT(own));
}

int main() {
  catcher(NEXT(0));
  Square square;
  Shape *volatile shape = &square;
  Named *volatile named = &square;
  EQUAL(shape->received(), NEXT(0));
  /* A thunk may come between. */
  uintptr_t through_thunk = named->name(), direct = NEXT(0);
  EQUAL(through_thunk == direct || through_thunk / 1000 == direct, 1);
  puts("done");
}
