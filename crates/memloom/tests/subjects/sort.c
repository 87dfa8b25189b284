#include <stdlib.h>

int numbers[] = {5, 3, 9, 1, 7, 2, 8, 6, 4, 0};

__attribute__((noinline)) int compare(const void *left, const void *right) {
  return *(const int *)left - *(const int *)right;
}

__attribute__((noinline)) int smallest(int count) {
  qsort(numbers, count, sizeof *numbers, compare);
  return numbers[0];
}

int main(void) {
  return smallest(10) != 0;
}
