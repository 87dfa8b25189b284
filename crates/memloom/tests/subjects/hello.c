#include <stdio.h>

int counter = 41;

int main(void) {
  printf("hello %d\n", ++counter);
}
