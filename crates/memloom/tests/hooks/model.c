/* Keeps a model of memory from the store hook alone, and checks each load against it. */
#include "model.h"
#include <stdio.h>
#include <stdlib.h>

enum { PAGE_BYTES = 256, PAGE_COUNT = 8191 };

static struct page {
  uintptr_t number;
  uint8_t bytes[PAGE_BYTES], is_known[PAGE_BYTES];
} pages[PAGE_COUNT];

uint8_t arena[ARENA_BYTES];
static int8_t counts[2][ARENA_BYTES];
static int flags = -1, last_flags;
static unsigned long predicted;

void fail(const char *what, int line) {
  printf("line %d: %s\n", line, what);
  exit(1);
}

static struct page *page_of(uintptr_t address) {
  uintptr_t number = address / PAGE_BYTES;
  for (size_t tries = 0, slot = number % PAGE_COUNT; tries < PAGE_COUNT; tries++, slot++) {
    struct page *page = &pages[slot % PAGE_COUNT];
    if (page->number == number || page->number == 0)
      return page->number = number, page;
  }
  abort();
}

static void note(uintptr_t address, size_t size, uint64_t value, const ml_site *site, int is_store) {
  if (size != 1 && size != 2 && size != 4 && size != 8)
    fail("the size is not that of a piece", site->line);
  if (size < 8 && value >> 8 * size)
    fail("the value has bits beyond its size", site->line);
  if ((site->flags & ML_SITE_STORE) != is_store)
    fail("the site is of the other hook", site->line);
  for (; size--; address++, value >>= 8) {
    struct page *page = page_of(address);
    size_t at = address % PAGE_BYTES;
    if (is_store) {
      page->bytes[at] = value;
      page->is_known[at] = 1;
    } else if (page->is_known[at]) {
      if (page->bytes[at] != (uint8_t)value)
        printf("%s in %s, ", site->function, site->file), fail("the model has another value", site->line);
      predicted++;
    }
    if (address - (uintptr_t)arena < ARENA_BYTES) {
      counts[is_store][address - (uintptr_t)arena]++;
      flags &= site->flags;
    }
  }
}

void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) {
  note((uintptr_t)address, size, value, site, 0);
}

void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) {
  note((uintptr_t)address, size, value, site, 1);
}

void forget(const void *start, size_t size) {
  for (uintptr_t address = (uintptr_t)start; size--; address++)
    page_of(address)->is_known[address % PAGE_BYTES] = 0;
}

int common_flags(void) { return last_flags; }

void expect(const char *accesses, int line) {
  for (char *text = (char *)accesses; *text; text += *text == ' ') {
    int is_store = *text == 'w';
    size_t offset = strtoul(text + 1, &text, 10), size = strtoul(text + 1, &text, 10);
    while (size--)
      counts[is_store][offset++]--;
  }
  for (int offset = 0; offset < ARENA_BYTES; offset++) {
    uintptr_t address = (uintptr_t)&arena[offset];
    struct page *page = page_of(address);
    if (counts[0][offset] || counts[1][offset]) {
      printf("byte %d has %+d loads and %+d stores, ", offset, counts[0][offset], counts[1][offset]);
      fail(accesses, line);
    }
    if (arena[offset] != (page->is_known[address % PAGE_BYTES] ? page->bytes[address % PAGE_BYTES] : 0))
      printf("byte %d, ", offset), fail("the model differs from memory", line);
  }
  last_flags = flags;
  flags = -1;
}

__attribute__((destructor)) static void finish(void) { printf("predicted %lu\n", predicted); }
