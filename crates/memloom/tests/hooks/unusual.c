/* Calls the functions of unusual.ll and va_arg.ll. */
#include "model.h"
#include <stdarg.h>

typedef void copy(void *to, void *from), copy_some(void *to, void *from, int which);
copy odd_sizes, aggregate, long_array, inline_ranges, by_value;
copy_some masked, scattered, packed, predicated;
void undefined(void *to), wrapping(void *object), pattern(void *to, int count);
void *relative(void *table, int offset);
int64_t sum_pairs(va_list *list, int count);

/* LLVM has no va_arg instruction for AArch64 Linux. */
#ifndef __aarch64__
__attribute__((noinline)) static void pairs(int count, ...) {
  forget((char *)__builtin_frame_address(0) - 1024, 2048);
  va_list *list = &AT(va_list, 0);
  size_t size = sizeof(va_list);
  va_start(*list, count), EXPECT(size == 4 ? "w0+4" : size == 8 ? "w0+8" : "w0+24");
  CHECK(sum_pairs(list, 1) == 11);
  EXPECT(size == 4   ? "r0+4 w0+4 r0+4 w0+4"
         : size == 8 ? "r0+8 w0+8 r0+8 w0+8"
                     : "r0+8 w0+8 r16+8 r16+8");
  CHECK(sum_pairs(list, count - 1) == 11 * (2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 10));
  va_end(*list);
}
#endif

int main(void) {
  for (int index = 0; index < 256; index++)
    arena[index] = index * 37 + 1;
  EXPECT("w0+256");
  void *to = arena, *from = arena + 128;
  odd_sizes(to, from), EXPECT("r128+3 w0+3 w8+15 w24+1");
  aggregate(to, from), EXPECT("r128+1 r132+11 w0+1 w4+11");
  long_array(to, from), EXPECT("r128+70 w0+70");
  undefined(to), EXPECT("w0+8");
  masked(to, from, 0), EXPECT("");
  masked(to, from, 0xd), EXPECT("r128+4 r136+8 w0+4 w8+8");
  CHECK(common_flags() == ML_SITE_PART);
  scattered(to, from, 0xd), EXPECT("r146+2 r146+2 r136+2 w2+2 w10+2 w2+2");
  packed(to, from, 0xa), EXPECT("r128+8 w0+8");
  predicated(to, from, OPAQUE(3)), EXPECT("r128+4 r136+4 w0+4 w8+4");
  pattern(to, OPAQUE(5)), EXPECT("w0+20");
  inline_ranges(to, from), EXPECT("r128+11 w0+11 w16+5");
  AT(int32_t, 8) = 100, EXPECT("w8+4");
  CHECK(relative(to, 8) == arena + 100), EXPECT("r8+4");
  wrapping(to), EXPECT("r0+4 w0+4 r0+4 w0+4");
  by_value(to, from), EXPECT("r128+40 w0+4");
  by_value(to, arena + 64), EXPECT("r64+40 w0+4");
#ifndef __aarch64__
#define PAIR(number) (int64_t)number, 10.0 * number
  pairs(10, PAIR(1), PAIR(2), PAIR(3), PAIR(4), PAIR(5), PAIR(6), PAIR(7), PAIR(8), PAIR(9), PAIR(10));
#endif
}
