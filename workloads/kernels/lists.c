/* Pointer chasing: sorting a linked list, and a hash table with chains. */
#include "kernel.h"

struct node {
  struct node *next;
  uint32_t key;
  uint16_t hits;
};
static struct node nodes[500], *buckets[64];

static struct node *merge(struct node *a, struct node *b) {
  struct node *head, **tail = &head;
  while (a && b) {
    if (a->key <= b->key)
      *tail = a, a = a->next;
    else
      *tail = b, b = b->next;
    tail = &(*tail)->next;
  }
  *tail = a ? a : b;
  return head;
}

ROUTINE struct node *sort(struct node *list) {
  if (!list || !list->next)
    return list;
  struct node *middle = list;
  for (struct node *ahead = list->next; ahead && ahead->next; ahead = ahead->next->next)
    middle = middle->next;
  struct node *second = middle->next;
  middle->next = NULL;
  return merge(sort(list), sort(second));
}

/* What is found moves to the front of its chain. */
ROUTINE struct node *find(uint32_t key) {
  struct node **bucket = &buckets[key % COUNT(buckets)];
  for (struct node **link = bucket, *node; (node = *link); link = &node->next)
    if (node->key == key) {
      *link = node->next, node->next = *bucket, *bucket = node;
      node->hits++;
      return node;
    }
  return NULL;
}

int main(void) {
  unsigned long found = 0;
  for (int round = 0; round < 20; round++) {
    struct node *list = NULL;
    for (size_t i = 0; i < COUNT(nodes); i++)
      nodes[i] = (struct node){list, random_number() % 2000, 0}, list = &nodes[i];
    memset(buckets, 0, sizeof buckets);
    for (struct node *node = sort(list), *next; node; node = next) {
      next = node->next;
      CHECK(!next || node->key <= next->key);
      node->next = buckets[node->key % COUNT(buckets)];
      buckets[node->key % COUNT(buckets)] = node;
    }
    for (int query = 0; query < 1000; query++) {
      struct node *node = find(random_number() % 2000);
      found += node ? node->hits : 0;
    }
  }
  return report(found);
}
