/* A short run with every kind and origin of access. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

volatile int mark;
static _Thread_local int own = 3;
static int numbers[12] = {5, 3, 9, 1, 7, 2, 8, 6, 4, 0, 11, 10};
static jmp_buf way_back;
static _Alignas(16) char text[96];
double weights[3] = {0.5, 1.25, 3};
float scale = 1.5f;
struct node {
  struct node *next;
  short small;
  signed char tiny;
} nodes[3] = {{nodes + 1, -2, -1}, {nodes + 2, 300, 7}, {0, 4, 0}};

void crowded(void *from, void *to);

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

APART int sum(int count, ...) {
  va_list list;
  va_start(list, count);
  int total = 0;
  while (count--)
    total += va_arg(list, int);
  va_end(list);
  return total;
}

APART int choose(int which) {
  switch (which) {
  case 0: return sum(1, which);
  case 1: return numbers[3] + 1;
  case 2: return own++;
  case 3: return nodes[1].small;
  case 4: return text[2];
  case 5: return sum(10, 1, 2, 3, 4, 5, 6, 7, 8, 9, which);
  default: return 0;
  }
}

APART int under_pressure(volatile int *from) {
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define READ(n) int a##n = from[n], b##n = from[n] * 3, c##n = from[n] + n;
#define WRITE(n) from[n] = a##n ^ c##n, total += b##n;
  int total = 0;
  EACH(READ) EACH(WRITE)
  return total;
}

APART int atomics(void) {
  static int word = -5;
  static unsigned char byte;
  int expected = 9, total = __atomic_fetch_add(&word, 7, __ATOMIC_SEQ_CST);
  __atomic_fetch_or(&word, 64, __ATOMIC_RELAXED);
  total += __atomic_fetch_and(&word, 70, __ATOMIC_RELAXED) + __atomic_fetch_xor(&word, 5, __ATOMIC_RELAXED);
  total += __atomic_fetch_min(&word, -3, __ATOMIC_RELAXED) + __atomic_fetch_max(&word, -9, __ATOMIC_RELAXED);
  total += __atomic_fetch_min((unsigned *)&word, 12, __ATOMIC_RELAXED);
  total += __atomic_fetch_max((unsigned *)&word, -1u, __ATOMIC_RELAXED);
  total += __atomic_exchange_n(&word, 8, __ATOMIC_ACQUIRE) + __atomic_fetch_add(&byte, 1, __ATOMIC_RELAXED);
  for (int attempt = 0; attempt < 2; attempt++)
    total += __atomic_compare_exchange_n(&word, &expected, 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return total + word;
}

int main(void) {
  static volatile int total;
  mark = 1;
  for (volatile int length = 0; length < 60; length += 7)
    memset(text + length % 19, length, length);
  qsort(numbers, 12, sizeof *numbers, compare);
  snprintf(text, sizeof text, "%d %s", numbers[4], "apples");
  char *copy = strdup(text);
  total += strlen(copy) + strcmp(copy, text);
  free(copy);
  for (int which = 0; which < 7; which++)
    total += choose(which);
  for (struct node *node = nodes; node; node = node->next)
    total += node->small + node->tiny++;
  weights[1] = weights[0] * scale + weights[2];
  scale *= 2;
  total += under_pressure(numbers) + atomics();
  __asm__ volatile("lw t0, 0(%0); sw t0, 4(%0)" : : "r"(numbers) : "t0", "memory");
  crowded(nodes, text);
  if (!setjmp(way_back))
    longjmp(way_back, 1);
  mark = total;
}
