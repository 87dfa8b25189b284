/* Prints what each function of secrets.c returns, and whether it leaves zero in every other integer
   register that the target's calling convention lets it change. */
#include <stdio.h>

#if defined(__riscv)
#define EACH(X) X(t0) X(t1) X(t2) X(t3) X(t4) X(t5) X(t6) X(a1) X(a2) X(a3) X(a4) X(a5) X(a6) X(a7)
#define FILL(r) "li " #r ", 1\n"
#define GATHER(r) "or s1, s1, " #r "\n"
#define CALL(f) EACH(FILL) "call " #f "\n li s1, 0\n" EACH(GATHER) "mv s2, a0"
#define REGISTERS left __asm__("s1"), result __asm__("s2")
#define OTHERS "ra", "a0"
#elif defined(__x86_64__)
#define EACH(X) X(rcx) X(rdx) X(rsi) X(rdi) X(r8) X(r9) X(r10) X(r11)
#define FILL(r) "mov $1, %%" #r "\n"
#define GATHER(r) "or %%" #r ", %%rbx\n"
#define CALL(f) EACH(FILL) "call " #f "\n mov $0, %%rbx\n" EACH(GATHER) "mov %%rax, %%r12"
#define REGISTERS left __asm__("rbx"), result __asm__("r12")
#define OTHERS "rax"
#else
#define EACH(X) X(x1) X(x2) X(x3) X(x4) X(x5) X(x6) X(x7) X(x8) X(x9) X(x10) X(x11) X(x12) X(x13) \
  X(x14) X(x15) X(x16) X(x17) X(x18)
#define FILL(r) "mov " #r ", 1\n"
#define GATHER(r) "orr x19, x19, " #r "\n"
#define CALL(f) EACH(FILL) "bl " #f "\n mov x19, 0\n" EACH(GATHER) "mov x20, x0"
#define REGISTERS left __asm__("x19"), result __asm__("x20")
#define OTHERS "x30", "x0"
#endif

#define NAME(r) #r,
#define REPORT(f)                                                                                  \
  {                                                                                                \
    register long REGISTERS;                                                                       \
    __asm__ volatile(CALL(f) : "=r"(left), "=r"(result) : : EACH(NAME) OTHERS, "memory");          \
    printf(#f " %ld %s\n", result, left ? "dirty" : "clean");                                      \
  }

int main(void) {
  REPORT(reads)
  REPORT(calls_a_reader)
  REPORT(innocent)
}
