/* Thread-local data, plain constants, and custom sections of each kind. */
#include <memloom.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef BSS_BYTES
#define BSS_BYTES 4
#endif
#ifndef CONSTANT_BYTES
#define CONSTANT_BYTES 4
#endif

_Thread_local int local = 7;
_Thread_local long long wide;
volatile int flag = 9;
const volatile int version = 3;
char buffer[BSS_BYTES];
const char table[CONSTANT_BYTES] = {1, 2, 3};

__attribute__((section("settings"), retain)) int setting = 5;
__attribute__((section("commands"), retain)) const char command[3] = {6, 7, 8};
__asm__(".pushsection zeros,\"awR\",@nobits\n.balign 4\n.zero 8\n.popsection");
extern int __start_settings[], __stop_settings[], __start_zeros[];
extern const char __start_commands[], __stop_commands[];

int main(void) {
  int one = flag++ - 8;
  local += one, wide += one, __start_settings[0] += one, __start_zeros[one]++;
  int *volatile heap = calloc(1000, sizeof *heap);
  heap[999] = buffer[one]++ + table[one];
  printf("%d %d %d %d %d ", local, (int)wide, flag, version, heap[999]);
  printf("%d %d %d %d\n", __stop_settings[-1], __stop_commands[-1],
         (int)(__stop_commands - __start_commands), __start_zeros[1]);
  return 0;
}
