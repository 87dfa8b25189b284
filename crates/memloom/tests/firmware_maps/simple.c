/* One object of each kind that any script places. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int counter = 41;
char zeros[100];
const int primes[] = {2, 3, 5, 7, 11};
volatile int flag = 9;

__attribute__((constructor)) static void early(void) { counter += zeros[counter] + 1; }

int main(void) {
  char *volatile text = strcpy(malloc(16), "heap");
  zeros[++flag]++;
  printf("%s %d %d %d %d\n", text, counter, primes[counter % 5], flag, zeros[10]);
  return 0;
}
