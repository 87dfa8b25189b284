/* Every kind of load and store in the split layout, on the policy's codec.

   The policy's text comes before this file's, so every name here is a reserved one. The weaver's
   inline sequences are extracted from these routines, and the runtime calls them for the rest. */
#include <memloom.h>

/* Zero unless the policy has defined it. */
const int __memloom_bytewise;

register uintptr_t __memloom_gp __asm__("gp");

#define __ML_ROUTINE __attribute__((flatten))
#define __ML_FIRST(type, address) (*(volatile type *)(address))
#define __ML_SECOND(type, address) (*(volatile type *)((address) + __memloom_gp))
#define __ML_WORD(address) ((address) & -sizeof(ml_word))
#define __ML_SHIFT(address) (8 * ((address) % sizeof(ml_word)))

__ML_ROUTINE ml_cells __memloom_encode(ml_word __value, uintptr_t __at) {
  return ml_encode(__value, __at);
}

__ML_ROUTINE ml_word __memloom_decode(ml_word __first, ml_word __second, uintptr_t __at) {
  return ml_decode((ml_cells){__first, __second}, __at);
}

__ML_ROUTINE ml_word __memloom_lw(uintptr_t __at) {
  ml_word __first = __ML_FIRST(ml_word, __at);
  return __memloom_decode(__first, __ML_SECOND(ml_word, __at), __at);
}

__ML_ROUTINE void __memloom_sw(uintptr_t __at, ml_word __value) {
  ml_cells __cells = ml_encode(__value, __at);
  __ML_FIRST(ml_word, __at) = __cells.first;
  __ML_SECOND(ml_word, __at) = __cells.second;
}

/* A bytewise codec decodes a part of a word with the code of zero in the other bytes. */
#define __ML_LOAD(name, type, bits)                                                                \
  __ML_ROUTINE ml_word name(uintptr_t __at) {                                                      \
    if (!__memloom_bytewise)                                                                       \
      return (type)(__memloom_lw(__ML_WORD(__at)) >> __ML_SHIFT(__at));                            \
    ml_cells __rest = ml_encode(0, __at);                                                          \
    ml_word __others = ~(ml_word)(bits)~0u;                                                        \
    ml_word __first = __ML_FIRST(bits, __at) | (__rest.first & __others);                          \
    ml_word __second = __ML_SECOND(bits, __at) | (__rest.second & __others);                       \
    return (type)__memloom_decode(__first, __second, __at);                                        \
  }

#define __ML_STORE(name, bits)                                                                     \
  __ML_ROUTINE void name(uintptr_t __at, ml_word __value) {                                        \
    if (__memloom_bytewise) {                                                                      \
      ml_cells __cells = ml_encode(__value, __at);                                                 \
      __ML_FIRST(bits, __at) = (bits)__cells.first;                                                \
      __ML_SECOND(bits, __at) = (bits)__cells.second;                                              \
    } else {                                                                                       \
      ml_word __old = __memloom_lw(__ML_WORD(__at));                                               \
      ml_word __change = (bits)(__old >> __ML_SHIFT(__at) ^ __value);                              \
      __memloom_sw(__ML_WORD(__at), __old ^ __change << __ML_SHIFT(__at));                         \
    }                                                                                              \
  }

__ML_LOAD(__memloom_lb, int8_t, uint8_t)
__ML_LOAD(__memloom_lbu, uint8_t, uint8_t)
__ML_LOAD(__memloom_lh, int16_t, uint16_t)
__ML_LOAD(__memloom_lhu, uint16_t, uint16_t)
__ML_STORE(__memloom_sb, uint8_t)
__ML_STORE(__memloom_sh, uint16_t)

/* Encodes zeros. The linker script aligns both ends to 64 bytes. */
__ML_ROUTINE void __memloom_fill(uintptr_t __from, uintptr_t __to) {
  for (; __from < __to; __from += 64) {
    volatile ml_word *__first = (ml_word *)__from, *__second = (ml_word *)(__from + __memloom_gp);
#pragma clang loop unroll(full)
    for (unsigned __word = 0; __word < 64 / sizeof(ml_word); __word++) {
      ml_cells __cells = ml_encode(0, (uintptr_t)&__first[__word]);
      __first[__word] = __cells.first;
      __second[__word] = __cells.second;
    }
  }
}
