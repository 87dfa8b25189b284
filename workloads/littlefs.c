/* littlefs, on a flash chip in RAM, writes, renames and removes files, and is mounted anew
   before it reads them back. */
#include "driver.h"
#include "lfs.h"

enum { BLOCK_SIZE = 1024, BLOCK_COUNT = 128, PAGE_SIZE = 16, FILES = 12, GENERATIONS = 3 };

static const uint8_t text[] = {
#embed <DESIGN.md> limit(8192)
};

static uint8_t flash[BLOCK_COUNT][BLOCK_SIZE];

static int read_flash(const struct lfs_config *, lfs_block_t block, lfs_off_t offset, void *buffer,
                      lfs_size_t size) {
  memcpy(buffer, &flash[block][offset], size);
  return LFS_ERR_OK;
}

static int program_flash(const struct lfs_config *, lfs_block_t block, lfs_off_t offset,
                         const void *buffer, lfs_size_t size) {
  memcpy(&flash[block][offset], buffer, size);
  return LFS_ERR_OK;
}

static int erase_flash(const struct lfs_config *, lfs_block_t block) {
  memset(flash[block], 0xff, BLOCK_SIZE);
  return LFS_ERR_OK;
}

/* RAM holds no write back. */
static int sync_flash(const struct lfs_config *) { return LFS_ERR_OK; }

static const struct lfs_config configuration = {
    .read = read_flash,
    .prog = program_flash,
    .erase = erase_flash,
    .sync = sync_flash,
    .read_size = PAGE_SIZE,
    .prog_size = PAGE_SIZE,
    .block_size = BLOCK_SIZE,
    .block_count = BLOCK_COUNT,
    .block_cycles = 4,
    .cache_size = 4 * PAGE_SIZE,
    .lookahead_size = 8,
};

static lfs_t filesystem;

/* A file's name and what it should hold. The smallest ones fit inside their directory entry. */
struct file {
  char path[16];
  const uint8_t *contents;
  lfs_ssize_t size;
};

static struct file describe(int number, int generation) {
  struct file file = {.contents = text + 100 * generation, .size = 10 + 40 * number * number};
  snprintf(file.path, sizeof file.path, "data/%d", number);
  return file;
}

/* The usual way to replace a file so that a power cut leaves the old one or the new one. */
static void replace(struct file file) {
  lfs_file_t handle;
  CHECK(lfs_file_open(&filesystem, &handle, "new", LFS_O_WRONLY | LFS_O_CREAT | LFS_O_EXCL) == 0);
  lfs_ssize_t half = file.size / 2, rest = file.size - half;
  CHECK(lfs_file_write(&filesystem, &handle, file.contents, half) == half);
  CHECK(lfs_file_sync(&filesystem, &handle) == 0);
  CHECK(lfs_file_write(&filesystem, &handle, file.contents + half, rest) == rest);
  CHECK(lfs_file_close(&filesystem, &handle) == 0);
  CHECK(lfs_rename(&filesystem, "new", file.path) == 0);
}

static void verify(struct file file) {
  static uint8_t buffer[sizeof text];
  lfs_file_t handle;
  CHECK(lfs_file_open(&filesystem, &handle, file.path, LFS_O_RDONLY) == 0);
  CHECK(lfs_file_read(&filesystem, &handle, buffer, sizeof buffer) == file.size);
  CHECK(memcmp(buffer, file.contents, file.size) == 0);
  CHECK(lfs_file_close(&filesystem, &handle) == 0);
}

static int list(const char *path) {
  lfs_dir_t directory;
  struct lfs_info entry;
  int files = 0;
  CHECK(lfs_dir_open(&filesystem, &directory, path) == 0);
  while (lfs_dir_read(&filesystem, &directory, &entry) > 0) {
    if (entry.type == LFS_TYPE_REG) {
      printf("%s/%s: %lu bytes\n", path, entry.name, (unsigned long)entry.size);
      files++;
    }
  }
  CHECK(lfs_dir_close(&filesystem, &directory) == 0);
  return files;
}

int main(void) {
  CHECK(lfs_format(&filesystem, &configuration) == 0);
  CHECK(lfs_mount(&filesystem, &configuration) == 0);
  CHECK(lfs_mkdir(&filesystem, "data") == 0);
  for (int generation = 0; generation < GENERATIONS; generation++) {
    for (int number = 0; number < FILES; number++)
      replace(describe(number, generation));
    CHECK(lfs_unmount(&filesystem) == 0);
    CHECK(lfs_mount(&filesystem, &configuration) == 0);
    for (int number = 0; number < FILES; number++)
      verify(describe(number, generation));
  }
  for (int number = 0; number < FILES; number += 2)
    CHECK(lfs_remove(&filesystem, describe(number, 0).path) == 0);
  CHECK(lfs_remove(&filesystem, "data") == LFS_ERR_NOTEMPTY);
  CHECK(list("data") == FILES / 2);
  printf("%ld blocks in use, flash crc %08lx\n", (long)lfs_fs_size(&filesystem),
         (unsigned long)lfs_crc(0, flash, sizeof flash));
  CHECK(lfs_unmount(&filesystem) == 0);
}
