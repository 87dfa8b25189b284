/* Every kind of integer load and store, in the layout that is being built, on the policy's codec.

   The policy's text comes before this file's, so every name here is a reserved one. The weaver's
   inline sequences are extracted from these routines, and the runtime calls them for the rest.
   Each gets the second address too, since woven code can often share that between accesses. */
#include "layout.h"

/* Zero unless the policy has defined it. */
const int __memloom_bytewise;

#define __ML_ROUTINE __attribute__((flatten))
#define __ML_AT(type, address) (*(volatile type *)(address))
#define __ML_WORD(address) ((address) & -sizeof(ml_word))
#define __ML_SHIFT(address) (8 * ((address) % sizeof(ml_word)))

/* Where the two cells lie, for a word and for a part of one. */
#ifdef __ML_INTERLEAVED
#define __ML_FIRST(at, second) (second)
#define __ML_SECOND(at, second) ((second) + sizeof(ml_word))
#define __ML_FIRST_PART(at, second) ((uintptr_t)(uint32_t)((at) + __ML_WORD(at)))
#define __ML_SECOND_PART(at, second) (__ML_FIRST_PART(at, second) + sizeof(ml_word))
#else
#define __ML_FIRST(at, second) (at)
#define __ML_SECOND(at, second) (second)
#define __ML_FIRST_PART __ML_FIRST
#define __ML_SECOND_PART __ML_SECOND
#endif

__ML_ROUTINE ml_cells __memloom_encode(ml_word __value, uintptr_t __at) {
  return ml_encode(__value, __at);
}

__ML_ROUTINE ml_word __memloom_decode(ml_word __first, ml_word __second, uintptr_t __at) {
  return ml_decode((ml_cells){__first, __second}, __at);
}

__ML_ROUTINE ml_word __ML_LOAD_WORD(uintptr_t __at, ml_word __unused, uintptr_t __other) {
  ml_word __first = __ML_AT(ml_word, __ML_FIRST(__at, __other));
  return __memloom_decode(__first, __ML_AT(ml_word, __ML_SECOND(__at, __other)), __at);
}

__ML_ROUTINE void __ML_STORE_WORD(uintptr_t __at, ml_word __value, uintptr_t __other) {
  ml_cells __cells = ml_encode(__value, __at);
  __ML_AT(ml_word, __ML_FIRST(__at, __other)) = __cells.first;
  __ML_AT(ml_word, __ML_SECOND(__at, __other)) = __cells.second;
}

/* A bytewise codec decodes a part of a word with the code of zero in the other bytes. */
#define __ML_LOAD(name, type, bits)                                                                \
  __ML_ROUTINE ml_word name(uintptr_t __at, ml_word __unused, uintptr_t __other) {                 \
    uintptr_t __word = __ML_WORD(__at);                                                            \
    if (!__memloom_bytewise)                                                                       \
      return (type)(__ML_LOAD_WORD(__word, 0, __memloom_second(__word)) >> __ML_SHIFT(__at));      \
    ml_cells __rest = ml_encode(0, __at);                                                          \
    ml_word __others = ~(ml_word)(bits)~0u;                                                        \
    ml_word __first = __ML_AT(bits, __ML_FIRST_PART(__at, __other)) | (__rest.first & __others);   \
    ml_word __second = __ML_AT(bits, __ML_SECOND_PART(__at, __other)) | (__rest.second & __others); \
    return (type)__memloom_decode(__first, __second, __at);                                        \
  }

#define __ML_STORE(name, bits)                                                                     \
  __ML_ROUTINE void name(uintptr_t __at, ml_word __value, uintptr_t __other) {                     \
    if (__memloom_bytewise) {                                                                      \
      ml_cells __cells = ml_encode(__value, __at);                                                 \
      __ML_AT(bits, __ML_FIRST_PART(__at, __other)) = (bits)__cells.first;                         \
      __ML_AT(bits, __ML_SECOND_PART(__at, __other)) = (bits)__cells.second;                       \
    } else {                                                                                       \
      uintptr_t __word = __ML_WORD(__at), __second = __memloom_second(__word);                     \
      ml_word __old = __ML_LOAD_WORD(__word, 0, __second);                                         \
      ml_word __change = (bits)(__old >> __ML_SHIFT(__at) ^ __value);                              \
      __ML_STORE_WORD(__word, __old ^ __change << __ML_SHIFT(__at), __second);                     \
    }                                                                                              \
  }

__ML_LOAD(__memloom_lb, int8_t, uint8_t)
__ML_LOAD(__memloom_lbu, uint8_t, uint8_t)
__ML_LOAD(__memloom_lh, int16_t, uint16_t)
__ML_LOAD(__memloom_lhu, uint16_t, uint16_t)
__ML_STORE(__memloom_sb, uint8_t)
__ML_STORE(__memloom_sh, uint16_t)
#if __riscv_xlen == 64
__ML_LOAD(__memloom_lw, int32_t, uint32_t)
__ML_LOAD(__memloom_lwu, uint32_t, uint32_t)
__ML_STORE(__memloom_sw, uint32_t)
#endif

/* Encodes zeros. The link aligns both ends to 64 bytes. */
__ML_ROUTINE void __memloom_fill(uintptr_t __from, uintptr_t __to) {
  for (; __from < __to; __from += 64) {
    uintptr_t __second = __memloom_second(__from);
#pragma clang loop unroll(full)
    for (unsigned __offset = 0; __offset < 64; __offset += sizeof(ml_word))
      __ML_STORE_WORD(__from + __offset, 0, __second + __ML_STRIDE * __offset);
  }
}
