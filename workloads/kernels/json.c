/* State machines: a JSON tokeniser that is fed a byte at a time, as from a serial port. */
#include "kernel.h"

enum state { BETWEEN, STRING, ESCAPE, NUMBER, WORD };
struct token {
  uint16_t start, end;
  uint8_t kind, depth;
};
struct tokeniser {
  enum state state;
  unsigned position, depth, count;
  int number, total;
  struct token tokens[64];
};

static const char message[] =
    "{\"device\": \"pump \\\"7\\\"\", \"uptime\": 86400, \"alarms\": [], \"running\": true, \"samples\": "
    "[{\"flow\": 1250, \"bar\": 3}, {\"flow\": 1312, \"bar\": 4}, {\"flow\": 998, \"bar\": null}]}\n";

static void begin(struct tokeniser *t, enum state state) {
  t->state = state;
  t->tokens[t->count] = (struct token){(uint16_t)t->position, 0, state, (uint8_t)t->depth};
}

static void finish(struct tokeniser *t) {
  t->state = BETWEEN;
  t->tokens[t->count++].end = (uint16_t)t->position;
}

static void between(struct tokeniser *t, char next) {
  switch (next) {
  case '{':
  case '[': t->depth++; break;
  case '}':
  case ']': t->depth--; break;
  case '"': begin(t, STRING); break;
  case '0' ... '9': begin(t, NUMBER), t->number = next - '0'; break;
  case 'a' ... 'z': begin(t, WORD); break;
  }
}

ROUTINE void feed(struct tokeniser *t, char next) {
  switch (t->state) {
  case BETWEEN: between(t, next); break;
  case ESCAPE: t->state = STRING; break;
  case STRING:
    if (next == '\\')
      t->state = ESCAPE;
    else if (next == '"')
      finish(t);
    break;
  case NUMBER:
    if (next >= '0' && next <= '9') {
      t->number = 10 * t->number + next - '0';
    } else {
      t->total += t->number;
      finish(t), between(t, next);
    }
    break;
  case WORD:
    if (next < 'a' || next > 'z')
      finish(t), between(t, next);
  }
  t->position++;
}

int main(void) {
  static struct tokeniser t;
  for (int round = 0; round < 600; round++) {
    memset(&t, 0, sizeof t);
    for (const char *next = message; *next; next++)
      feed(&t, *next);
    CHECK(t.count == 20 && t.depth == 0 && t.total == 86400 + 1250 + 3 + 1312 + 4 + 998);
  }
  return report(digest(DIGEST_START, t.tokens, sizeof t.tokens));
}
