/* Goes ten times through 1024 blocks of 64 bytes: once to store, and then to load. */
_Alignas(64) volatile long long blocks[1024][8];

static void fill(void) {
  for (int index = 0; index < 1024; index++)
    blocks[index][0] = index; /* <b>&"it's" */
}

static long long add(void) {
  long long sum = 0;
  for (int index = 0; index < 9 * 1024; index++)
    sum += blocks[index % 1024][0];
  return sum;
}

int main(void) {
  fill();
  return add() == 0;
}
