// Opens, removes or renames a file, and fails if that does.
#include <stdio.h>
#include <string.h>

int main(int count, char **words) {
  if (!strcmp(words[1], "remove"))
    return remove(words[2]) != 0;
  if (!strcmp(words[1], "rename"))
    return rename(words[2], words[3]) != 0;
  return !fopen(words[2], words[1]);
}
