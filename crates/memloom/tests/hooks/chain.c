/* Makes `count` stores, and then one more through the pointer. */
struct link {
  struct link *next;
  int value;
};

void walk(struct link *link, int count, int *last) {
#pragma clang loop unroll(disable)
  for (; count; count--, link = link->next)
    link->value = count;
  *last = 0;
}
