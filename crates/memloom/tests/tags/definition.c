#include <memloom.h>

int shared ML_TAG("shared"), array[2] = {1, 2};
int from_cplusplus(const int *array);

__attribute__((noinline)) void set(int value) { shared = value; }

int main(int count, char **arguments) {
  set(count);
  return from_cplusplus(array) != 2 + count;
}
