/* Makes ACCESSES accesses, of which every tenth goes anywhere in 4 GiB: far more blocks than a
   summary follows exactly. It prints how many different blocks of 64 bytes it touched. */
#include <memloom.h>
#include <stdio.h>
#include <sys/mman.h>

enum { BLOCK_BYTES = 64, BLOCK_BITS = 26, HOT_BYTES = 1 << 20 };

static uint64_t seen[(1 << BLOCK_BITS) / 64];

ML_UNHOOKED static int is_new(uint64_t block) {
  uint64_t before = seen[block / 64];
  return before != (seen[block / 64] |= 1ull << block % 64);
}

int main(void) {
  volatile char *memory = mmap(NULL, (size_t)BLOCK_BYTES << BLOCK_BITS, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    return perror("mmap"), 1;
  uint64_t random = 1, blocks = 0, hot = 0;
  for (long round = 0; round < ACCESSES / 10; round++) {
    random = random * 6364136223846793005u + 1442695040888963407u;
    uint64_t block = random >> (64 - BLOCK_BITS);
    char byte = memory[block * BLOCK_BYTES];
    blocks += is_new(block);
    for (int step = 0; step < 9; step++, hot = (hot + 8) % HOT_BYTES)
      memory[hot] = byte;
  }
  for (uint64_t block = 0; block < HOT_BYTES / BLOCK_BYTES; block++)
    blocks += is_new(block);
  printf("%lu\n", blocks);
}
