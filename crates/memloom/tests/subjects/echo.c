/* Prints its arguments to stderr, copies stdin to stdout, and exits with the number of arguments. */
#include <stdio.h>

int main(int count, char **arguments) {
  for (int at = 1; at < count; at++)
    fprintf(stderr, "[%s]", arguments[at]);
  fputc('\n', stderr);
  for (int letter; (letter = getchar()) != EOF;)
    putchar(letter);
  return arguments[count] || !feof(stdin) ? 255 : count - 1;
}
