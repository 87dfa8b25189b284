// Prints how long it has taken by the host's clock.
#include <stdio.h>
#include <time.h>

int numbers[3] = {1, 2, 3};

int main(int count, char **arguments) {
  clock_t start = clock();
  numbers[count] += numbers[count - 1];
  printf("%ld\n", (long)(clock() - start));
}
