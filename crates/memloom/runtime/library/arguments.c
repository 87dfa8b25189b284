/* picolibc's start-up makes up argv[0] and splits the host's command line at every space. Here the
   line's first word is argv[0], as on a host, and a backslash protects the next character, so that
   an argument can hold spaces. A backslash and a zero stand for nothing, for an empty argument. */
#include <semihost.h>

int __real_main(int, char **, char **);

int __wrap_main(int count, char **arguments) {
  char line[1024], *words[sizeof line / 2 + 1], *environment[] = {0};
  if (sys_semihost_get_cmdline(line, sizeof line) != 0 || !line[0])
    return __real_main(count, arguments, environment);
  count = 0;
  for (char *from = line, *to = line; *from; *to++ = 0) {
    words[count++] = to;
    for (; *from && *from != ' '; from++) {
      int is_protected = *from == '\\' && from[1];
      from += is_protected;
      if (!is_protected || *from != '0')
        *to++ = *from;
    }
    while (*from == ' ')
      from++;
  }
  words[count] = 0;
  return __real_main(count, words, environment);
}
