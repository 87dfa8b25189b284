/* Bytes: Horspool's search, wildcard matching and edit distance, on a text of random words. */
#include "kernel.h"

static char text[4000];

ROUTINE unsigned count_of(const char *wanted, const char *in, size_t size) {
  size_t length = strlen(wanted);
  uint8_t skips[256];
  memset(skips, (int)length, sizeof skips);
  for (size_t i = 0; i + 1 < length; i++)
    skips[(uint8_t)wanted[i]] = (uint8_t)(length - 1 - i);
  unsigned count = 0;
  for (size_t at = 0; at + length <= size; at += skips[(uint8_t)in[at + length - 1]]) {
    size_t left = length;
    while (left && in[at + left - 1] == wanted[left - 1])
      left--;
    count += !left;
  }
  return count;
}

ROUTINE bool matches(const char *pattern, const char *word) {
  for (; *pattern; pattern++, word++) {
    if (*pattern == '*')
      return matches(pattern + 1, word) || (*word > ' ' && matches(pattern, word + 1));
    if (*word <= ' ' || (*pattern != '?' && *pattern != *word))
      return false;
  }
  return *word <= ' ';
}

ROUTINE unsigned distance(const char *a, const char *b, size_t length) {
  uint8_t row[33];
  for (size_t j = 0; j <= length; j++)
    row[j] = (uint8_t)j;
  for (size_t i = 1; i <= length; i++) {
    unsigned diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      unsigned best = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = row[j];
      best = diagonal + 1 < best ? diagonal + 1 : best;
      row[j] = (uint8_t)(row[j - 1] + 1u < best ? row[j - 1] + 1u : best);
    }
  }
  return row[length];
}

int main(void) {
  CHECK(distance("flaw", "lawn", 4) == 2 && matches("a*c?", "abbcd") && count_of("aa", "aaab", 4) == 2);
  for (size_t i = 0; i + 1 < sizeof text; i++)
    text[i] = "eetaoins  "[random_number() % 10];
  unsigned long sum = 0;
  for (size_t round = 0; round < 40; round++) {
    char wanted[8] = {0};
    memcpy(wanted, text + 50 * round, 3 + round % 5);
    sum = 3 * sum + count_of(wanted, text, sizeof text - 1);
    sum += distance(text + round, text + 90 * round, 12 + round % 20);
    for (const char *word = text + 3000; (word = strchr(word, ' '));)
      sum += matches(round % 2 ? "e*t?*" : "*a*s", ++word);
  }
  return report((uint32_t)sum);
}
