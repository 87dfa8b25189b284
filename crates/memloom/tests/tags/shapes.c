/* Tagged accesses of every shape. Each function's name says what becomes of its access. */
#include <memloom.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))
#define CHECK(condition) (void)((condition) || printf("wrong at line %d\n", __LINE__))

typedef uint32_t unaligned __attribute__((aligned(1)));
struct block {
  uint32_t words[6];
};
struct account {
  uint32_t number, balance ML_TAG("field");
};
uint32_t key ML_TAG("global") = 7;
_Thread_local uint32_t own ML_TAG("thread");

APART void wide(uint64_t *p, uint64_t v) { *ML_TAGGED("wide", p) = v; }
APART void misaligned(unaligned *p, uint32_t v) { *ML_TAGGED("misaligned", p) = v; }
APART double real(double *p) { return *ML_TAGGED("real", p) * 2; }

APART void neighbours(uint16_t *p) {
  *ML_TAGGED("first", p) = 0;
  p[1] = 0;
  ML_TAGGED("third", p)[2] = 0;
  p[3] = 0;
}

APART void arms(uint32_t *p, int which, uint32_t v) {
  if (which == 0)
    *ML_TAGGED("left", p) = v;
  else if (which == 1)
    *ML_TAGGED("right", p) = v;
  else
    *p = v;
}

APART void increment(uint32_t *p) { *ML_TAGGED("increment", p) += 1; }
APART void copy_in(struct block *to, const struct block *from) { *ML_TAGGED("in", to) = *from; }

APART void copy_both(uint32_t *to, const uint32_t *from, size_t bytes) {
  memcpy(ML_TAGGED("to", to), ML_TAGGED("from", from), bytes);
}

APART void move(uint32_t *to, const uint32_t *from, size_t bytes) {
  memmove(ML_TAGGED("move", to), from, bytes);
}

APART void fill(uint32_t *to, int byte) { memset(ML_TAGGED("fill", to), byte, 403); }

APART void unrolled(uint32_t *p) {
#pragma clang loop unroll(full)
  for (int i = 0; i < 4; i++)
    ML_TAGGED("unrolled", p)[i] = i;
}

static inline __attribute__((always_inline)) void put(uint32_t *p) { *ML_TAGGED("inlined", p) = 5; }
APART void inlined(uint32_t *p, uint32_t *q) { put(p), put(q); }

/* Without the tag, -O3 would move this load into the caller. */
APART static uint32_t promoted(const uint32_t *p) { return *ML_TAGGED("promoted", p) + 1; }

APART void by_variable(uint8_t *p, uint8_t *end) {
  for (uint8_t *q = ML_TAGGED("variable", p); q != end; q++)
    *q = 9;
}

APART uint32_t named(struct account *a) { return a->number + a->balance + key + own; }
APART uint32_t added(uint32_t *p) { return __atomic_fetch_add(ML_TAGGED("added", p), 2, __ATOMIC_SEQ_CST); }

APART int exchanged(uint8_t *p, uint8_t old) {
  return __atomic_compare_exchange_n(ML_TAGGED("exchanged", p), &old, 4, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* The last parameter comes on the stack. Its address keeps it in memory. */
APART int stacked(int a, int b, int c, int d, int e, int f, int g, int h, int last ML_TAG("stacked")) {
  int *volatile address = &last;
  return a + b + c + d + e + f + g + h + *address;
}

APART void jump(void (**to)(void)) { (*ML_TAGGED("jump", to))(); }
static void finish(void) { puts("done"); }

static union {
  uint64_t wide[64];
  double real[64];
  uint32_t words[128];
  uint16_t halves[256];
  uint8_t bytes[512];
} m;

static void number_bytes(void) {
  for (size_t i = 0; i < sizeof m; i++)
    m.bytes[i] = i;
}

static int is_moved(size_t to, size_t from, size_t bytes) {
  for (size_t i = 0; i < 80; i++)
    if (m.bytes[i] != (i >= to && i < to + bytes ? i - to + from : i))
      return 0;
  return 1;
}

int main(void) {
  wide(m.wide, 0x1122334455667788);
  CHECK(m.wide[0] == 0x1122334455667788);
  misaligned((unaligned *)(m.bytes + 1), 0xaabbccdd);
  CHECK(m.wide[0] == 0x112233aabbccdd88);
  neighbours(m.halves);
  CHECK(m.wide[0] == 0);
  m.real[0] = 1.5;
  CHECK(real(m.real) == 3);
  for (int i = 0; i < 3; i++) {
    arms(m.words, i, i + 10);
    increment(m.words);
    CHECK(m.words[0] == i + 11u);
  }
  struct block from = {{1, 2, 3, 4, 5, 6}}, to;
  copy_in(&to, &from);
  CHECK(memcmp(&to, &from, sizeof to) == 0);
  for (size_t bytes = 0; bytes < 20; bytes++) {
    number_bytes(), copy_both(m.words + 8, m.words, bytes);
    CHECK(is_moved(32, 0, bytes));
    number_bytes(), move(m.words + 1, m.words, bytes);
    CHECK(is_moved(4, 0, bytes));
    number_bytes(), move(m.words, m.words + 1, bytes);
    CHECK(is_moved(0, 4, bytes));
  }
  fill(m.words, 0x1a5);
  CHECK(m.words[0] == 0xa5a5a5a5 && m.words[99] == 0xa5a5a5a5 && m.words[100] == 0x93a5a5a5);
  unrolled(m.words);
  inlined(m.words, m.words + 2);
  CHECK(m.words[0] == 5 && m.words[1] == 1 && m.words[2] == 5 && promoted(m.words + 3) == 4);
  by_variable(m.bytes, m.bytes + 3);
  CHECK(m.words[0] == 0x090909);
  struct account account = {1, 20};
  CHECK(named(&account) == 28);
  CHECK(added(m.words + 1) == 1 && m.words[1] == 3);
  CHECK(!exchanged(m.bytes + 1, 8) && exchanged(m.bytes + 1, 9) && m.words[0] == 0x090409);
  CHECK(stacked(1, 1, 1, 1, 1, 1, 1, 1, 2) == 10);
  void (*last)(void) = finish;
  jump(&last);
  return 0;
}
