/* Accesses of every size, which each of the recorder's predictions gets right, and none. */
#include <stdint.h>
#include <string.h>

#ifndef ROUNDS
#define ROUNDS 500
#endif

struct node {
  struct node *next;
  uint64_t wide;
  uint32_t word;
  uint16_t half;
  uint8_t byte;
};

struct node nodes[256];
uint8_t bytes[ROUNDS + 32];
volatile uint32_t total;

__attribute__((noinline)) static void visit(struct node *node, uint64_t random, uint32_t *on_stack) {
  node->wide ^= random;
  node->word += *on_stack;
  if (random & 1 << 20)
    node->half++;
  else if (random & 1 << 21)
    node->byte--;
  else
    *on_stack += node->next->word;
}

int main(void) {
  uint64_t random = 1;
  uint32_t on_stack = 0;
  for (int index = 255; index >= 0; index--)
    nodes[index].next = &nodes[(index * 5 + 1) % 256];
  for (int round = 0; round < ROUNDS; round++) {
    random = random * 6364136223846793005u + 1442695040888963407u;
    struct node *node = &nodes[random >> 56];
    visit(node, random, &on_stack);
    visit(node->next, ~random, &on_stack);
    if (round % 16 == 0)
      memcpy(bytes + round, &node->wide, 15);
    total += bytes[round];
  }
  return 0;
}
