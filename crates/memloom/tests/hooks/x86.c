/* The accesses of <immintrin.h>, segments, and the calling convention of Windows. */
#include "model.h"
#include <immintrin.h>

/* Keeps the optimiser from making ordinary accesses of those with a known mask. */
#define HIDDEN(vector) ({ __auto_type hidden = (vector); KEEP(hidden); hidden; })

/* Its list of arguments is one pointer. */
__attribute__((ms_abi, noinline)) static long second(int count, ...) {
  forget((char *)__builtin_frame_address(0) - 256, 512);
  __builtin_ms_va_list *list = OPAQUE(&AT(__builtin_ms_va_list, 0));
  __builtin_ms_va_start(*list, count), EXPECT("w0+8");
  __builtin_ms_va_copy(list[2], *list), EXPECT("r0+8 w16+8");
  (void)__builtin_va_arg(list[2], long), EXPECT("r16+8 w16+8");
  return __builtin_va_arg(list[2], long);
}

int main(void) {
  for (int index = 0; index < 256; index++)
    arena[index] = index * 37 + 1;
  EXPECT("w0+256");
  __m256i mask = HIDDEN(_mm256_setr_epi32(-1, 0, 1, -2, 0, 0, 0, INT32_MIN));
  _mm256_maskstore_epi32(&AT(int, 0), mask, _mm256_maskload_epi32(&AT(int, 64), mask));
  EXPECT("r64+4 r76+4 r92+4 w0+4 w12+4 w28+4");
  _mm256_maskstore_pd(&AT(double, 0), mask, _mm256_maskload_pd(&AT(double, 128), mask));
  EXPECT("r136+8 r152+8 w8+8 w24+8");
  __m256i indices = HIDDEN(_mm256_setr_epi32(3, 1, 0, -2, 5, 6, 7, 3));
  (void)HIDDEN(_mm256_mask_i32gather_ps(_mm256_setzero_ps(), &AT(float, 64), indices, (__m256)mask, 8));
  EXPECT("r88+4 r48+4 r88+4");
  (void)HIDDEN(_mm_i32gather_epi64(&AT(long long, 64), _mm256_castsi256_si128(indices), 8));
  EXPECT("r88+8 r72+8");
  (void)HIDDEN(_mm_i64gather_epi32(&AT(int, 64), HIDDEN(_mm_set_epi64x(-1, 2)), 4)), EXPECT("r72+4 r60+4");
  __m128i bytes = _mm_lddqu_si128((void *)(arena + 33));
  _mm_maskmoveu_si128(bytes, _mm256_castsi256_si128(mask), (char *)arena);
  EXPECT("r33+16 w0+4 w12+4");
  _mm256_stream_si256(&AT(__m256i, 32), _mm256_stream_load_si256(&AT(__m256i, 96)));
  _mm_sfence(), EXPECT("r96+32 w32+32");
  _mm_setcsr(_mm_getcsr()), _mm_prefetch(arena, _MM_HINT_T0), _mm_clflush(arena), EXPECT("");

  CHECK(second(2, 5L, 6L) == 6), EXPECT("r16+8 w16+8");

  uintptr_t offset = (uintptr_t)arena - (uintptr_t)__builtin_thread_pointer();
  ++*(volatile __seg_fs int *)OPAQUE(offset), EXPECT("r0+4 w0+4");
}
