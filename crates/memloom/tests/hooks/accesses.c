/* Each kind of access that C can make. */
#include "model.h"
#include <stdarg.h>
#include <string.h>

typedef struct { uint8_t bytes[3]; } three;
typedef struct { long words[128 / sizeof(long)]; } big;
typedef struct { uint32_t words[5]; } five;
typedef struct __attribute__((packed)) { uint8_t first; uint32_t second; } packed;
typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef float floats8 __attribute__((vector_size(32)));
typedef uint32_t words32 __attribute__((vector_size(128), aligned(64)));

/* Makes every byte known to the model, and different from its neighbours. */
static void scramble(void) {
  for (int index = 0; index < ARENA_BYTES; index++)
    arena[index] = index * 37 % 251 + 1;
  EXPECT("w0+1024");
}

static void scalars(void) {
  AT(uint8_t, 1) = AT(uint8_t, 0) + 1, EXPECT("r0+1 w1+1");
  CHECK(common_flags() == 0);
  AT(int16_t, 2) = -AT(int16_t, 4), EXPECT("r4+2 w2+2");
  AT(int32_t, 8) = AT(int8_t, 7), EXPECT("r7+1 w8+4");
  AT(uint64_t, 16) += 0x123456789abcdef, EXPECT("r16+8 w16+8");
  AT(float, 24) = 1.5f, EXPECT("w24+4");
  AT(double, 32) = AT(float, 24) * 3.0, EXPECT("r24+4 w32+8");
  AT(void *, 40) = arena, EXPECT(sizeof(void *) == 8 ? "w40+8" : "w40+4");
  AT(_Bool, 50) = OPAQUE(7), EXPECT("w50+1");
  AT(packed, 56).second++, EXPECT("r57+4 w57+4");
  AT(long double, 64) = AT(double, 32);
  EXPECT(__LDBL_MANT_DIG__ == 64 ? "r32+8 w64+10" : "r32+8 w64+16");
  AT(volatile uint32_t, 80) = AT(volatile uint16_t, 84), EXPECT("r84+2 w80+4");
  CHECK(common_flags() == ML_SITE_VOLATILE);
  AT(unsigned _BitInt(128), 96) *= 3, EXPECT("r96+16 w96+16");
  CHECK(common_flags() == ML_SITE_PART);
}

static void vectors(void) {
  AT(bytes16, 16) += AT(bytes16, 32), EXPECT("r16+32 w16+16");
  AT(floats8, 64) = -AT(floats8, 96), EXPECT("r96+32 w64+32");
  AT(words32, 256) ^= AT(words32, 512), EXPECT("r256+128 r512+128 w256+128");
}

__attribute__((noinline)) long take(big copy) {
  KEEP(copy);
  return copy.words[0] ^ copy.words[15];
}

static void ranges(void) {
  AT(big, 128) = AT(big, 384), EXPECT("r384+128 w128+128");
  CHECK(common_flags() == ML_SITE_PART);
  AT(three, 5) = AT(three, 11), EXPECT("r11+3 w5+3");
  AT(volatile five, 100) = AT(volatile five, 200), EXPECT("r200+20 w100+20");
  CHECK(common_flags() == (ML_SITE_PART | ML_SITE_VOLATILE));
  AT(volatile big, 256) = AT(volatile big, 0), EXPECT("r0+128 w256+128");
  memcpy(arena + 3, arena + 501, 31), EXPECT("r501+31 w3+31");
  memcpy(arena + 3, arena + 601, 71), EXPECT("r601+71 w3+71");
  memcpy(arena, arena + 700, OPAQUE(0)), EXPECT("");
  memcpy(arena, arena + 700, OPAQUE(7)), EXPECT("r700+7 w0+7");
  memcpy(arena, arena + 800, OPAQUE(45)), EXPECT("r800+45 w0+45");
  memmove(arena + 3, arena, OPAQUE(42)), EXPECT("r0+42 w3+42");
  memmove(arena, arena + 5, 27), EXPECT("r5+27 w0+27");
  memset(arena + 9, 0xa5, 13), EXPECT("w9+13");
  memset(arena + 9, OPAQUE(0x1c3), OPAQUE(23)), EXPECT("w9+23");
  arena[29] = 0, EXPECT("w29+1");
  CHECK(strlen(OPAQUE((char *)arena + 9)) == 20), EXPECT("r9+21");
  /* The optimiser makes a call of strlen out of this. */
  const char *end = OPAQUE((char *)arena + 19);
  while (*end)
    end++;
  USE(end), EXPECT("r19+11");
  /* The callee's copy lies where this has been. */
  for (int round = 0; round < 2; round++) {
    USE(take(*OPAQUE(&AT(big, 512)))), EXPECT("r512+128");
    AT(big, 512) = AT(big, 128), EXPECT("r128+128 w512+128");
  }
}

#define ORDER __ATOMIC_SEQ_CST
#define UPDATE(name, operand)                                                                      \
  USE(__atomic_##name(&AT(int32_t, 8), operand, ORDER)), EXPECT("r8+4 w8+4")

static void atomics(void) {
  __atomic_store_n(&AT(uint32_t, 0), 5, ORDER), EXPECT("w0+4");
  CHECK(common_flags() == (ML_SITE_ATOMIC | ML_SITE_STORE));
  CHECK(__atomic_load_n(&AT(uint32_t, 0), ORDER) == 5), EXPECT("r0+4");
  UPDATE(fetch_add, 77), UPDATE(fetch_sub, 1000), UPDATE(fetch_and, ~0x100), UPDATE(fetch_or, 0x31);
  UPDATE(fetch_xor, 0x7070), UPDATE(fetch_nand, 0xff0f), UPDATE(fetch_max, 9), UPDATE(fetch_min, -4);
  UPDATE(exchange_n, 123);
  CHECK(common_flags() == ML_SITE_ATOMIC);
  __atomic_fetch_add(&AT(uint8_t, 13), 200, ORDER), EXPECT("r13+1 w13+1");
  AT(float, 16) = 2, EXPECT("w16+4");
  __atomic_fetch_add(&AT(float, 16), 0.5f, ORDER), EXPECT("r16+4 w16+4");
  CHECK(!__sync_bool_compare_and_swap(&AT(uint32_t, 0), 4, 6)), EXPECT("r0+4");
  CHECK(__sync_bool_compare_and_swap(&AT(uint32_t, 0), 5, 6)), EXPECT("r0+4 w0+4");
}

/* No target has instructions for these, so they call the functions at the end of this file. */
#pragma clang diagnostic ignored "-Watomic-alignment"
static void atomics_in_library(void) {
  five *object = &AT(five, 0), *first = &AT(five, 100), *second = &AT(five, 200);
  __atomic_store(object, first, ORDER), EXPECT("r100+20 w0+20");
  CHECK(!__atomic_compare_exchange(object, second, first, 0, ORDER, ORDER));
  EXPECT("r0+20 r100+20 r200+20 w200+20");
  CHECK(__atomic_compare_exchange(object, second, &AT(five, 300), 0, ORDER, ORDER));
  EXPECT("r0+20 r200+20 r300+20 w0+20");
  __atomic_exchange(object, first, first, ORDER), EXPECT("r0+20 r100+20 w0+20 w100+20");
  __atomic_load(object, second, ORDER), EXPECT("r0+20 w200+20");
}

/* The prologue saves the arguments, and that is code generation's doing. */
__attribute__((noinline)) static void variable_arguments(int count, ...) {
  char *frame = __builtin_frame_address(0);
  forget(frame - 1024, 2048);
  va_list *list = &AT(va_list, 0), *copy = &AT(va_list, 64);
  size_t size = sizeof(va_list);
  va_start(*list, count);
  EXPECT(size == 4 ? "w0+4" : size == 8 ? "w0+8" : size == 24 ? "w0+24" : "w0+32");
  va_copy(*copy, *list);
  EXPECT(size == 4 ? "r0+4 w64+4" : size == 8 ? "r0+8 w64+8" : size == 24 ? "r0+24 w64+24" : "r0+32 w64+32");
  va_end(*copy), va_end(*list), EXPECT("");
}

__attribute__((naked)) static int naked(void) {
#if __riscv
  __asm__("li a0, 42; ret");
#elif __aarch64__
  __asm__("mov w0, 42; ret");
#else
  __asm__("movl $42, %eax; ret");
#endif
}

ML_UNHOOKED static int unhooked(void) { return AT(volatile uint8_t, 0); }

int main(void) {
  void (*const all[])(void) = {scalars, vectors, ranges, atomics, atomics_in_library};
  for (size_t index = 0; index < sizeof all / sizeof *all; index++)
    scramble(), all[index]();
  variable_arguments(2, 10, 20);
  CHECK(naked() == 42);
  unhooked(), EXPECT("");
}

#define LIBRARY(result, name, ...) result name(size_t size, __VA_ARGS__) __asm__("__atomic_" #name);  \
  __attribute__((used, noinline)) result name(size_t size, __VA_ARGS__)
typedef volatile uint8_t *bytes;

LIBRARY(void, load, bytes object, bytes old, int order) {
  while (size--)
    old[size] = object[size];
}

LIBRARY(void, store, bytes object, bytes new, int order) {
  while (size--)
    object[size] = new[size];
}

LIBRARY(void, exchange, bytes object, bytes new, bytes old, int order) {
  while (size--) {
    uint8_t byte = object[size];
    object[size] = new[size], old[size] = byte;
  }
}

LIBRARY(_Bool, compare_exchange, bytes object, bytes expected, bytes new, int order, int failure) {
  _Bool is_equal = 1;
  for (size_t index = 0; index < size; index++)
    is_equal &= object[index] == expected[index];
  is_equal ? store(size, object, new, order) : load(size, object, expected, order);
  return is_equal;
}
