/* What memloom.h offers programs: the border with hardware, and the codec's counters. */
#include <memloom.h>

extern volatile size_t __memloom_repairs;
void *__memloom_volatile_memmove(void *to, const void *from, size_t length);

size_t ml_repair_count(void) { return __memloom_repairs; }

void ml_seed(ml_word seed) { *(volatile ml_word *)&ml_state = seed; }

int ml_is_protected(const volatile void *pointer) {
#ifdef __ML_PROTECTED
  extern char __memloom_protected_start[], __memloom_protected_end[];
  extern char __memloom_constants_start[], __memloom_constants_end[];
  uintptr_t address = (uintptr_t)pointer;
  return (address >= (uintptr_t)__memloom_protected_start && address < (uintptr_t)__memloom_protected_end) ||
         (address >= (uintptr_t)__memloom_constants_start && address < (uintptr_t)__memloom_constants_end);
#else
  (void)pointer;
  return 0;
#endif
}

uintptr_t ml_physical_address(const volatile void *pointer) {
  uintptr_t address = (uintptr_t)pointer;
#ifdef __ML_INTERLEAVED
  if (ml_is_protected(pointer))
    return (uint32_t)(address + (address & -sizeof(ml_word)));
#endif
  return address;
}

void ml_copy_in(void *to, const volatile void *plain, size_t size) {
  __memloom_volatile_memmove(to, (const void *)plain, size);
}

void ml_copy_out(volatile void *plain, const void *from, size_t size) {
  __memloom_volatile_memmove((void *)plain, from, size);
}

#ifndef __ML_PROTECTED
ml_word ml_state;
volatile size_t __memloom_repairs;
#endif
