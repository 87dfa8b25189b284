#include "test.h"

unsigned foreign(int count, ...);

int main(void) { SHOW(foreign(9, 1, 2, 3, 4, 5, 6, 7, 8, 9)); }
