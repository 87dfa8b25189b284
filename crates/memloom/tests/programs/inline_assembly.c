//! build: $SWEEP => inline-assembly
//! build: $HOOKED
#include "parts/test.h"

int words[4] = {10, 20, 30, 0};

__asm__(".pushsection .text.module_level,\"ax\"\n.globl module_level\n.type module_level,@function\n"
        "module_level: lw a1, 4(a0)\nsh a1, 14(a0)\nlw a0, 12(a0)\nret\n"
        ".size module_level, . - module_level\n.popsection");
int module_level(int *);

__attribute__((naked, noinline)) int naked(int *from, int more) {
  __asm__("addi sp, sp, -16\nsw a1, 0(sp)\nlw a0, 8(a0)\nlw t0, 0(sp)\nadd a0, a0, t0\n"
          "addi sp, sp, 16\nret");
}

/* It starts where the assembly above ends, behind which every register is dead. */
NOINLINE int behind_naked(int a, int b, int c, int d, int e, int f) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f; }

NOINLINE int passes_on(int a, int b, int c, int d, int e, int f) {
  __asm__ volatile("lw zero, %0" : : "m"(words[0]));
  *(volatile int *)(words + 3) = 0;
  return behind_naked(a, b, c, d, e, f);
}

NOINLINE int is_zero(int *word) {
  int before = words[0];
  __asm__ goto("lw t0, 0(%0)\nbeqz t0, %l[zero]" : : "r"(word) : "t0", "memory" : zero);
  return before + words[1];
zero:
  return before - words[2];
}

NOINLINE int operands(int *at, int a, int b, int c) {
  int loaded, count = 3;
  __asm__("lw %0, %1" : "=r"(loaded) : "m"(at[1]));
  __asm__("sb %z1, %0" : "=m"(*(char *)at) : "rJ"(loaded + a));
  __asm__ volatile("1: lw t1, 0(%1)\nadd t1, t1, %0\nsw t1, 0(%1)\naddi %0, %0, -1\nbnez %0, 1b"
                   : "+&r"(count) : "r"(at) : "t1", "memory");
  return at[0] + a * b + c;
}

/* The value stays in a register that only the statements themselves name. */
NOINLINE int clobbers(int *at) {
  int result;
  __asm__ volatile("li t0, 1\nli t1, 2\nli t2, 3\nli a5, 4\nli t6, 5\nlw t3, 0(%1)\nsw t0, 12(%1)\n"
                   "add t0, t0, t1\nadd t0, t0, t2\nadd t0, t0, a5\nadd t0, t0, t6\nadd %0, t0, t3"
                   : "=r"(result) : "r"(at) : "t0", "t1", "t2", "t3", "t6", "a5", "memory");
  return result + at[3];
}

NOINLINE int with_data_elsewhere(void) {
  int result;
  __asm__(".pushsection .rodata\n.balign 4\n1: .word 77\n.popsection\nlw %0, 1b" : "=r"(result));
  return result;
}

int main(void) {
  SHOW(is_zero(OPAQUE(words + 3)));
  SHOW(is_zero(OPAQUE(words + 2)));
  SHOW(passes_on(OPAQUE(1), OPAQUE(2), OPAQUE(3), OPAQUE(4), OPAQUE(5), OPAQUE(6)));
  SHOW(module_level(words));
  SHOW(naked(words, 5));
  SHOW(operands(OPAQUE(&words[0]), OPAQUE(1), OPAQUE(2), OPAQUE(3)));
  SHOW(clobbers(OPAQUE(&words[0])));
  SHOW(with_data_elsewhere());
}
