/* SQLite runs sqlite.sql on a database in memory, and every row that it returns is printed. */
#include "driver.h"
#include "sqlite3.h"

static const char script[] = {
#embed "sqlite.sql" suffix(, '\0')
};

/* A database in memory opens no file, so the operating system is a clock that stands still and
   a source of randomness that has none. */
static int refuse_to_open(sqlite3_vfs *, sqlite3_filename, sqlite3_file *file, int, int *) {
  file->pMethods = NULL;
  return SQLITE_CANTOPEN;
}

static int fixed_randomness(sqlite3_vfs *, int size, char *bytes) {
  memset(bytes, 0x5a, size);
  return size;
}

static int fixed_time(sqlite3_vfs *, double *julian_day) {
  *julian_day = 2451545.0;
  return SQLITE_OK;
}

int sqlite3_os_init(void) {
  static sqlite3_vfs vfs = {
      .iVersion = 1,
      .szOsFile = sizeof(sqlite3_file),
      .mxPathname = 64,
      .zName = "none",
      .xOpen = refuse_to_open,
      .xRandomness = fixed_randomness,
      .xCurrentTime = fixed_time,
  };
  return sqlite3_vfs_register(&vfs, true);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int print_row(void *, int count, char **values, char **) {
  for (int i = 0; i < count; i++)
    printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < count ? '|' : '\n');
  return SQLITE_OK;
}

/* digest(text) in SQL. */
static void digest_text(sqlite3_context *context, int, sqlite3_value **arguments) {
  const unsigned char *text = sqlite3_value_text(arguments[0]);
  sqlite3_result_int64(context, digest(DIGEST_START, text, sqlite3_value_bytes(arguments[0])));
}

int main(void) {
  sqlite3 *database;
  CHECK(sqlite3_open(":memory:", &database) == SQLITE_OK);
  CHECK(sqlite3_create_function(database, "digest", 1, SQLITE_UTF8, NULL, digest_text, NULL,
                                NULL) == SQLITE_OK);
  if (sqlite3_exec(database, script, print_row, NULL, NULL) != SQLITE_OK) {
    fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    return EXIT_FAILURE;
  }
  CHECK(sqlite3_close(database) == SQLITE_OK);
}
