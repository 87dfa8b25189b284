// Copies a byte from its input and one from a file to another file, and prints nothing.
#include <fcntl.h>
#include <unistd.h>

char bytes[2];

int main(void) {
  read(0, &bytes[0], 1);
  if (read(open("from", O_RDONLY), &bytes[1], 1) != 1)
    return 3;
  write(open("to", O_WRONLY | O_CREAT | O_TRUNC), bytes, 2);
}
