// Ways to reach a window that generated programs do not take. It has 40 bytes, to fit every bank.
#include "../programs/parts/test.h"
#include <memloom.h>

typedef int32_t four __attribute__((vector_size(16), aligned(4)));
struct pair { int32_t first, second; };
struct span { int32_t *start; intptr_t length; };
union data {
  int32_t words[10];
  struct { const char *text; _Bool flag; struct pair pair; };
  four vector;
  long double wide;
  _Complex float complex;
};
#define WINDOW union data *p ML_WINDOW("bank")

static int32_t total(struct span span) {
  int32_t sum = 0;
  for (int32_t *at = span.start; at < span.start + span.length; at++)
    sum += *at * (at - span.start);
  return sum;
}
static int mirror(int index) { return 9 - index; }
static int32_t *element(union data *p, int index) { return &p->words[index]; }
static void twice(int32_t *at) { *at *= 2; }
static void each(int32_t *at, int count, void (*action)(int32_t *)) {
  if (count)
    action(at), each(at + 1, count - 1, action);
}
NOINLINE static struct pair swapped(struct pair pair) { return (struct pair){pair.second, pair.first}; }

NOINLINE static int32_t indices(WINDOW, int chosen) {
  static const uint8_t order[] = {3, 1, 4, 9};
  int squares[3];
  for (int i = 0; i < 3; i++)
    squares[i] = i * i;
  for (int i = 0; i < 3; i++)
    p->words[squares[i]] += *element(p, mirror(order[i]));
  int32_t *both[] = {&p->words[2], &p->words[7]};
  for (int i = 0; i < 2; i++)
    *both[i] += chosen;
  for (int i = 0; i < 5; i++)
    for (int j = 0; j < i; j++)
      p->words[i + j] ^= j;
  for (int i = 0; i < chosen && i < 10; i++)
    p->words[i]++;
  /* The last round of the first loop never reaches its body, which would be outside the window. */
  for (unsigned i = 0; i < (chosen & 3u); i++)
    for (int j = 0; j < 2; j++)
      p->words[7 + i] += OPAQUE(j);
  each(p->words, 10, twice);
  int32_t *at;
  switch (chosen) {
  case 0: at = &p->words[8]; break;
  case 1: at = &p->words[0]; break;
  case 2: at = &p->words[5]; break;
  default: at = p->words + (chosen > 5 ? 6 : 1);
  }
  return ++*at + at[1] + (at - p->words) * !memcmp(p->words, p->words + 1, 4) + (p->words + 9 - at) + total((struct span){p->words + 2, 6});
}

NOINLINE static int types(WINDOW, const char *text) {
  if (!p)
    return -1;
  __builtin_prefetch(p);
  p->vector += (four){1, 2, 3, 4};
  p->pair = swapped(p->pair);
  int sum = *(int32_t *)memset(p->words + 8, 1, 8) + p->words[3] + p->pair.first;
  p->text = text, p->flag = sum & 1;
  __asm__ volatile("" : : : "memory");
  sum += p->text[1] + p->flag;
  p->complex = sum;
  __asm__ volatile("" : : : "memory");
  p->wide = __real__ p->complex;
  __asm__ volatile("" : : : "memory");
  return p->wide;
}

static int32_t odd(WINDOW, int depth);
NOINLINE static int32_t even(WINDOW, int depth) {
  p->words[0] += depth;
  int32_t deeper = depth ? odd(p, depth - 1) + odd(p, depth / 2) : 1;
  return deeper + p->words[1];
}
NOINLINE static int32_t odd(union data *p, int depth) {
  p->words[1] ^= p->words[0];
  return depth ? even(p, depth - 1) : 0;
}

int main(void) {
  static union data data = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}};
  ml_window_load("bank", &data, sizeof data.words);
  for (int chosen = 0; chosen < 8; chosen++)
    SHOW(indices(&data, OPAQUE(chosen)));
  SHOW(even(&data, OPAQUE(7)));
  SHOW(types(&data, "text"));
  ml_window_store("bank", &data, sizeof data.words);
  SHOW(digest(&data, sizeof data.words));
  return 0;
}
