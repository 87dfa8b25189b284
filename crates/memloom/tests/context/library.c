#include "check.h"

uintptr_t call_back(uintptr_t own, uintptr_t (*function)(void)) {
  EQUAL(ml_context(), own);
  EQUAL(other(), NEXT(own));
  EQUAL(function(), NEXT(own));
  SEES(probe(), NEXT(own));
  return own;
}
