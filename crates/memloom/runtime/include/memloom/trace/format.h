/* Version 1 of the trace format, which docs/formats.md describes, and how an access is encoded. */
#pragma once

#include <memloom.h>
#include <stdbool.h>

#define MAGIC "\x89MLTRACE"
#define INLINE static inline __attribute__((always_inline))
/* The program may have its own strlen or memset, with hooks in it. */
#define COLD static __attribute__((cold, noinline, no_builtin))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum { VERSION = 1, MAGIC_BYTES = 8 };
enum { CHUNK_START = 1, CHUNK_RECORDS, CHUNK_BUFFER, CHUNK_END, CHUNK_RESUME };
enum { SITE_LATEST, SITE_OTHER, SITE_NUMBERED, ESCAPE };
enum { ADDRESS_STRIDE, ADDRESS_OFFSET, ADDRESS_SAME, ADDRESS_DIFFERENCE };
enum { ESCAPE_SITE, ESCAPE_CONTEXT, ESCAPE_FORGET };
enum { TEXT_BITS = 8, CONTEXT_BITS = 10, LENGTH_BITS = 10, LONGEST_TEXT = (1 << LENGTH_BITS) - 1 };
/* An access, with a description of its site and all else that may precede it. */
enum { LONGEST_RECORD_BYTES = 3 * LONGEST_TEXT + 128 };

_Static_assert(ML_TRACE_SITES >= 16 && ML_TRACE_SITES <= 1 << 20, "ML_TRACE_SITES is 16 to 1048576");

struct chunk {
  uint32_t kind, length, checksum, own_checksum;
};

struct start {
  uint64_t process, birth;
  uint32_t has_values, pointer_bytes;
  char program[64];
};

/* Comes before the words of a buffer, and of a chunk of records. */
struct span {
  uint32_t lane, thread;
  uint64_t position; /* of the first word, in bits since the lane began */
  uint64_t commit;   /* how many bits hold whole records, and above that their number ^ seal */
  uint64_t error;    /* why recording ended early, as an errno */
};

struct buffer {
  struct span span;
  uint64_t words[BUFFER_BYTES / 8];
};

/* What is known of one site's accesses of one size. */
struct entry {
  uint64_t key;
  struct entry *successors[2], *same_hash;
  uintptr_t address, stride, offset;
#if ML_TRACE_VALUES
  uint64_t value;
#endif
};

/* The reader keeps the same state, so only what it fails to predict takes room. */
struct predictor {
  struct entry *previous;
  uintptr_t address, context;
  uint32_t count; /* entry 0 matches nothing */
  uint64_t texts[1 << TEXT_BITS];
  uintptr_t contexts[CONTEXTS];
  struct entry *by_hash[ML_TRACE_SITES / 4], entries[ML_TRACE_SITES];
};

struct bits {
  uint64_t *words;
  uint32_t used;
};

/* The width is at most 64, and the value fits in it. */
INLINE void put(struct bits *bits, uint64_t value, unsigned width) {
  uint64_t *word = bits->words + bits->used / 64;
  unsigned shift = bits->used % 64;
  word[0] |= value << shift;
  word[1] = value >> 1 >> (63 - shift);
  bits->used += width;
}

INLINE unsigned width_of(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

INLINE void put_number(struct bits *bits, uint64_t number) {
  unsigned width = width_of(number);
  if (RARELY(width > 58)) {
    put(bits, 63, 6);
    put(bits, number, 64);
  } else {
    put(bits, number << 6 | width, 6 + width);
  }
}

INLINE void put_escape(struct bits *bits, unsigned kind) { put(bits, ESCAPE | kind << 2, 4); }

INLINE uint32_t hash_below(uint64_t key, uint32_t limit) {
  return (uint32_t)(key * 0x9e3779b97f4a7c15 >> 40) % limit;
}

/* For a predictor that is all zeros, or has just been cleared. */
INLINE void begin_predicting(struct predictor *predictor) {
  struct entry *none = predictor->entries;
  predictor->previous = none->successors[0] = none->successors[1] = none;
  predictor->count = 1;
}

COLD struct bits put_forget(struct bits bits, struct predictor *predictor) {
  put_escape(&bits, ESCAPE_FORGET);
  for (char *byte = (char *)predictor; byte < (char *)predictor->entries; byte++)
    *byte = 0;
  begin_predicting(predictor);
  return bits;
}

COLD struct bits put_text(struct bits bits, struct predictor *predictor, const char *text) {
  uint64_t hash = 0xcbf29ce484222325;
  unsigned length = 0;
  for (; text[length] && length < LONGEST_TEXT; length++)
    hash = (hash ^ (uint8_t)text[length]) * 0x100000001b3;
  uint32_t place = hash_below(hash, 1 << TEXT_BITS);
  bool is_new = predictor->texts[place] != hash;
  put(&bits, place << 1 | is_new, TEXT_BITS + 1);
  if (is_new) {
    predictor->texts[place] = hash;
    put(&bits, length, LENGTH_BITS);
    for (unsigned index = 0; index < length; index++)
      put(&bits, (uint8_t)text[index], 8);
  }
  return bits;
}

COLD struct bits put_site(struct bits bits, struct predictor *predictor, const ml_site *site, size_t size,
                          uint64_t key) {
  struct entry *entry = &predictor->entries[predictor->count++];
  struct entry **first = &predictor->by_hash[hash_below(key, ML_TRACE_SITES / 4)];
  entry->key = key;
  entry->successors[0] = entry->successors[1] = predictor->entries;
  entry->address = predictor->address, entry->stride = entry->offset = 0;
#if ML_TRACE_VALUES
  entry->value = 0;
#endif
  entry->same_hash = *first, *first = entry;
  put_escape(&bits, ESCAPE_SITE);
  put(&bits, site->id, 64);
  put(&bits, ((size - 1) & 7) | site->flags << 3 | site->origin << 11, 19);
  put_number(&bits, site->line);
  put_number(&bits, site->column);
  bits = put_text(bits, predictor, site->file);
  bits = put_text(bits, predictor, site->function);
  return put_text(bits, predictor, site->tag);
}

INLINE void put_context(struct bits *bits, struct predictor *predictor, uintptr_t context) {
  uint32_t place = hash_below(context, CONTEXTS);
  bool is_new = predictor->contexts[place] != context;
  put_escape(bits, ESCAPE_CONTEXT);
  put(bits, place << 1 | is_new, CONTEXT_BITS + 1);
  if (is_new)
    put_number(bits, context);
  predictor->context = predictor->contexts[place] = context;
}

INLINE void put_access(struct bits *bits, struct predictor *predictor, uintptr_t address, size_t size,
                       uint64_t value, const ml_site *site, uintptr_t context) {
  /* Two files of one name may share an id, and after dlclose two sites may share an address. */
  uint64_t key = (site->id ^ (uintptr_t)site) + ((uint64_t)size << 56);
  struct entry *previous = predictor->previous, *entry = previous->successors[0];
  unsigned site_code = SITE_LATEST;
  if (entry->key != key) {
    site_code = SITE_OTHER, entry = previous->successors[1];
    if (entry->key != key) {
      site_code = SITE_NUMBERED, entry = predictor->by_hash[hash_below(key, ML_TRACE_SITES / 4)];
      while (entry && entry->key != key)
        entry = entry->same_hash;
      if (RARELY(!entry)) {
        if (predictor->count == ML_TRACE_SITES)
          *bits = put_forget(*bits, predictor), previous = predictor->previous;
        entry = &predictor->entries[predictor->count];
        *bits = put_site(*bits, predictor, site, size, key);
      }
    }
    previous->successors[1] = previous->successors[0], previous->successors[0] = entry;
  }
  if (context != predictor->context)
    put_context(bits, predictor, context);

  uintptr_t stride = address - entry->address, offset = address - predictor->address;
  unsigned address_code = stride == entry->stride   ? ADDRESS_STRIDE
                          : offset == entry->offset ? ADDRESS_OFFSET
                          : stride == 0             ? ADDRESS_SAME
                                                    : ADDRESS_DIFFERENCE;
  put(bits, site_code | address_code << 2, 4);
  if (site_code == SITE_NUMBERED)
    put(bits, (uint64_t)(entry - predictor->entries), width_of(predictor->count - 1));
  if (address_code == ADDRESS_DIFFERENCE)
    put_number(bits, stride << 1 ^ (uintptr_t)((intptr_t)stride >> (8 * sizeof stride - 1)));
  entry->address = predictor->address = address, entry->stride = stride, entry->offset = offset;
  predictor->previous = entry;
#if ML_TRACE_VALUES
  put_number(bits, value ^ entry->value);
  entry->value = value;
#else
  (void)value;
#endif
}

/* CRC-32, as in zlib. Each further table lets a step take one more byte. */
static uint32_t checksum_tables[CHECKSUM_TABLES][256];

COLD void fill_checksum_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t sum = byte;
    for (unsigned table = 0; table < CHECKSUM_TABLES; table++) {
      for (unsigned bit = 0; bit < 8; bit++)
        sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
      checksum_tables[table][byte] = sum;
    }
  }
}

static __attribute__((noinline)) uint32_t checksum(uint32_t sum, const void *data, size_t length) {
  const uint8_t *bytes = data;
  sum = ~sum;
#if CHECKSUM_TABLES == 8
  for (; length >= 8; length -= 8, bytes += 8) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, 8);
    word ^= sum, sum = 0;
    for (unsigned index = 0; index < 8; index++)
      sum ^= checksum_tables[7 - index][word >> 8 * index & 255];
  }
#endif
  while (length--)
    sum = sum >> 8 ^ checksum_tables[0][(sum ^ *bytes++) & 255];
  return ~sum;
}

/* Ties a commit to the rest of its span. */
INLINE uint32_t seal_of(const struct span *span) { return checksum(0, span, offsetof(struct span, commit)); }
INLINE uint64_t commit_of(uint32_t used, uint32_t seal) { return (uint64_t)(used ^ seal) << 32 | used; }
