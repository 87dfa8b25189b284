/* Has one value stored by the link, by the program, and by the program after ml_seed. */
#include "check.h"
#include <memloom.h>

enum { VALUE = 0x12345678 };
ml_word initialised = VALUE, stored, reseeded;

int main(int count, char **arguments) {
  ml_word seed = (ml_word)*arguments[count - 1];
  stored = VALUE;
  ml_seed(seed);
  reseeded = VALUE;
  checkpoint();
  CHECK(initialised == VALUE && stored == VALUE && reseeded == VALUE);
}
