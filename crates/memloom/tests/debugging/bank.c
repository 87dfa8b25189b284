/* Data of every kind, which `total` reads below the C library's qsort. The tests know its lines. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct account {
  char name[6];
  short branch;
  long balance;
  struct account *next;
};

struct account accounts[3] = {{"ann", 1, 100, &accounts[1]}, {"bob", 2, 20}, {"cy", 3, 3}};
const double rates[2][3] = {{0.5, 1.5, 2.5}, {3.5, 4.5, 5.5}};
volatile int device = 7;
long *fee;

__attribute__((noinline)) long total(const long *limits) {
  long sum = *fee;
  for (int index = 0; index < 3; index++)
    sum += accounts[index].balance;
  sum += limits[1];
  return sum + (long)rates[1][device - 5];
}

const long *current_limits;
long result;

__attribute__((noinline)) int compare(const void *left, const void *right) {
  result = total(current_limits);
  return memcmp(left, right, 1);
}

int main(int count, char **arguments) {
  long limits[2] = {1000, 2000};
  char letters[] = "ba";
  current_limits = limits;
  fee = malloc(sizeof *fee);
  *fee = 40000;
  qsort(letters, 2, 1, compare);
  accounts[2].branch = 9, device = 0;
  printf("%ld %s %s %s\n", result, letters, accounts[1].name, arguments[count - 1]);
  return 0;
}
