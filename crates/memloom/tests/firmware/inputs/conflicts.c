/* Pairs of a subject and an interrupt handler that conflict, though without a data race.

   The test runs NAME_subject, interrupts it once with NAME_handler, and asks NAME_holds. It puts
   memory back before each such trial. */
#include "check.h"
#include <memloom.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define KEPT __attribute__((used, retain))
#define CONFLICT(name, subject, handler, outcome)      \
  KEPT void name##_subject(void) { subject; }          \
  KEPT void name##_handler(void) { handler; }          \
  KEPT bool name##_holds(void) { return outcome; }

/* They differ in every byte, so that a mixture of two is neither. */
#define OLD 0x8888888888888888
#define MINE 0x1313131313131313
#define THEIRS 0xd5d5d5d5d5d5d5d5

KEPT union word {
  ml_word whole;
  uint8_t bytes[sizeof(ml_word)];
  uint64_t wide;
} shared = {.wide = OLD};
static ml_word subject_saw, handler_saw;

#define ORDINARY(type, index) (OPAQUE((type *)&shared)[index])
/* The top of the word, since under `an` a change at the bottom seldom reaches the second cell. */
#define VOLATILE(type) (((volatile type *)&shared)[sizeof(ml_word) / sizeof(type) - 1])
#define ATOMIC(type) ((_Atomic type *)&shared)
#define EITHER(type, seen, one, other) ((type)(seen) == (type)(one) || (type)(seen) == (type)(other))

#define VOLATILE_ACCESSES(name, type)                                                              \
  CONFLICT(volatile_load_##name, subject_saw = VOLATILE(type), VOLATILE(type) = (type)THEIRS,      \
           EITHER(type, subject_saw, OLD, THEIRS) && VOLATILE(type) == (type)THEIRS)               \
  /* Whichever came second has left its value. */                                                  \
  CONFLICT(volatile_store_##name, VOLATILE(type) = (type)MINE,                                     \
           (handler_saw = VOLATILE(type), VOLATILE(type) = (type)THEIRS),                          \
           EITHER(type, handler_saw, OLD, MINE) &&                                                 \
               VOLATILE(type) == (type)((type)handler_saw == (type)OLD ? MINE : THEIRS))

#define NEIGHBOURS(name, type)                                                                     \
  CONFLICT(neighbour_load_##name, subject_saw = ORDINARY(type, 0), ORDINARY(type, 1) = (type)THEIRS, \
           subject_saw == (type)OLD && ORDINARY(type, 1) == (type)THEIRS)                          \
  CONFLICT(neighbour_store_##name, ORDINARY(type, 0) = (type)MINE, ORDINARY(type, 1) = (type)THEIRS, \
           ORDINARY(type, 0) == (type)MINE && ORDINARY(type, 1) == (type)THEIRS)

VOLATILE_ACCESSES(8, uint8_t)
VOLATILE_ACCESSES(16, uint16_t)
VOLATILE_ACCESSES(32, uint32_t)
NEIGHBOURS(8, uint8_t)
NEIGHBOURS(16, uint16_t)
#if __riscv_xlen == 64
VOLATILE_ACCESSES(64, uint64_t)
NEIGHBOURS(32, uint32_t)
#endif

/* The byte that changes lies behind a string's end, in the same word. */
static _Alignas(ml_word) char text[16] = "a\0bcdefghijklm";
#define LENGTH strlen(OPAQUE(&text[0]))
#define NEIGHBOUR OPAQUE(&text[0])[3]
CONFLICT(interrupted_string, subject_saw = LENGTH, NEIGHBOUR = 'z', subject_saw == 1 && NEIGHBOUR == 'z')
CONFLICT(string_in_handler, NEIGHBOUR = 'z', handler_saw = LENGTH, handler_saw == 1 && NEIGHBOUR == 'z')

/* These share nothing but the codec's state, or the runtime. */
static ml_word of_subject[2], of_handler[2];
static void count_in(ml_word *words) { OPAQUE(words)[0] += 3, OPAQUE(words)[1] += 5; }
static bool has_counted(const ml_word *words) { return words[0] == 3 && words[1] == 5; }
CONFLICT(separate_words, count_in(of_subject), count_in(of_handler),
         has_counted(of_subject) && has_counted(of_handler))

CONFLICT(amo, subject_saw = atomic_fetch_add(ATOMIC(ml_word), 1),
         handler_saw = atomic_fetch_add(ATOMIC(ml_word), 16),
         shared.whole == (ml_word)OLD + 17 &&
             (subject_saw == (ml_word)OLD ? handler_saw == (ml_word)OLD + 1
                                          : handler_saw == (ml_word)OLD && subject_saw == (ml_word)OLD + 16))

static void add_by_exchange(ml_word amount) {
  ml_word seen = atomic_load(ATOMIC(ml_word));
  while (!atomic_compare_exchange_weak(ATOMIC(ml_word), &seen, seen + amount)) {}
}
CONFLICT(reservation, add_by_exchange(1), add_by_exchange(16), shared.whole == (ml_word)OLD + 17)

/* An exchange that fails has made an LR and no SC. */
static void fail_to_exchange(void) { atomic_compare_exchange_strong(ATOMIC(ml_word), &(ml_word){0}, 1); }
CONFLICT(abandoned_reservation, add_by_exchange(1), (add_by_exchange(16), fail_to_exchange()),
         shared.whole == (ml_word)OLD + 17)

/* The compiler makes this an LR/SC loop on the whole word. */
CONFLICT(atomic_byte, atomic_fetch_add(ATOMIC(uint8_t), 1), ORDINARY(uint8_t, 1) = (uint8_t)THEIRS,
         shared.bytes[0] == (uint8_t)(OLD + 1) && shared.bytes[1] == (uint8_t)THEIRS)

/* The test flips a bit of `shared` before these. */
CONFLICT(repair_and_store, subject_saw = VOLATILE(ml_word), VOLATILE(ml_word) = (ml_word)THEIRS,
         shared.whole == (ml_word)THEIRS &&
             subject_saw == (ml_word)(ml_repair_count() == 1 ? OLD : THEIRS))
CONFLICT(repair_and_neighbour, subject_saw = ORDINARY(uint8_t, 0), ORDINARY(uint8_t, 1) = (uint8_t)THEIRS,
         subject_saw == (uint8_t)OLD && shared.bytes[1] == (uint8_t)THEIRS && ml_repair_count() == 1)
CONFLICT(repair_twice, subject_saw = ORDINARY(ml_word, 0), handler_saw = ORDINARY(ml_word, 0),
         subject_saw == (ml_word)OLD && handler_saw == (ml_word)OLD && ml_repair_count() == 1)

/* In registers.S. Each returns zero if all its registers have kept their values. */
ml_word crowded(ml_word seed), save_and_restore(ml_word seed);
CONFLICT(emergency_spill, subject_saw = ~crowded(100), handler_saw = ~crowded(200),
         !~subject_saw && !~handler_saw)
CONFLICT(context_switch, subject_saw = ~save_and_restore(100), handler_saw = ~save_and_restore(200),
         !~subject_saw && !~handler_saw)

/* The same instructions reach plain and protected memory, so only a range check tells them apart. */
ML_PLAIN static union word plain = {.wide = OLD};
__attribute__((noinline)) static void count_in_bytes(union word *word, unsigned own) {
  OPAQUE(word)->bytes[own]++;
  ((volatile union word *)OPAQUE(word))->bytes[own + 2]++;
}
static void count_in_both(unsigned own) { count_in_bytes(&plain, own), count_in_bytes(&shared, own); }
CONFLICT(range_check, count_in_both(0), count_in_both(1),
         ((volatile union word *)&plain)->wide == OLD + 0x01010101 && shared.wide == OLD + 0x01010101)

#if __riscv_flen == 64
KEPT double doubles[4] = {1.1, -2.3e100}, shared_double = 1.1;
static void move_double(unsigned from) {
  double value = OPAQUE(&doubles[0])[from];
  __asm__ volatile("" : "+f"(value));
  OPAQUE(&doubles[0])[from + 2] = value;
}
CONFLICT(separate_doubles, move_double(0), move_double(1), doubles[2] == 1.1 && doubles[3] == -2.3e100)

#define DOUBLE (*(volatile double *)&shared_double)
CONFLICT(volatile_double, DOUBLE = -DOUBLE, (doubles[2] = DOUBLE, DOUBLE = 7.7),
         doubles[2] == 1.1 ? DOUBLE == -1.1 || DOUBLE == -7.7 : doubles[2] == -1.1 && DOUBLE == 7.7)
#endif

int main(void) { return 0; }
