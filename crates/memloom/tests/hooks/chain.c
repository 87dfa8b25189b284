/* Makes `count` stores, and then one more through the pointer. */
struct node {
  struct node *next;
  int value;
};

void walk(struct node *node, int count, int *last) {
#pragma clang loop unroll(disable)
  for (; count; count--, node = node->next)
    node->value = count;
  *last = 0;
}
