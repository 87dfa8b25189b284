/* Pointer chasing: an AVL tree on the heap. */
#include "kernel.h"

struct tree {
  struct tree *child[2];
  uint32_t key;
  int height;
};

static int height_of(const struct tree *tree) { return tree ? tree->height : 0; }

static struct tree *measured(struct tree *tree) {
  int left = height_of(tree->child[0]), right = height_of(tree->child[1]);
  tree->height = 1 + (left > right ? left : right);
  return tree;
}

static struct tree *raise_child(struct tree *tree, int side) {
  struct tree *child = tree->child[side];
  tree->child[side] = child->child[!side];
  child->child[!side] = measured(tree);
  return measured(child);
}

ROUTINE struct tree *insert(struct tree *tree, uint32_t key) {
  if (!tree) {
    CHECK((tree = malloc(sizeof *tree)));
    *tree = (struct tree){.key = key, .height = 1};
  }
  if (key == tree->key)
    return tree;
  int side = key > tree->key;
  struct tree *child = tree->child[side] = insert(tree->child[side], key);
  if (child->height - height_of(tree->child[!side]) < 2)
    return measured(tree);
  if (height_of(child->child[!side]) > height_of(child->child[side]))
    tree->child[side] = raise_child(child, !side);
  return raise_child(tree, side);
}

ROUTINE bool contains(const struct tree *tree, uint32_t key) {
  while (tree && tree->key != key)
    tree = tree->child[key > tree->key];
  return tree;
}

ROUTINE uint32_t fold_and_free(struct tree *tree, uint32_t sum) {
  if (!tree)
    return sum;
  sum = fold_and_free(tree->child[1], 31 * fold_and_free(tree->child[0], sum) + tree->key);
  free(tree);
  return sum;
}

int main(void) {
  uint32_t sum = 0;
  for (int round = 0; round < 12; round++) {
    struct tree *tree = NULL;
    for (int i = 0; i < 250; i++)
      tree = insert(tree, random_number() % 1000);
    CHECK(tree->height <= 11);
    for (uint32_t key = 0; key < 1000; key++)
      sum += contains(tree, key);
    sum = fold_and_free(tree, sum);
  }
  return report(sum);
}
