/* The program's memory, by the address's rules. */
#include "layout.h"
#include "runtime.h"
#include <stdbool.h>

extern char __memloom_protected_start[], __memloom_constants_start[];
extern char __memloom_writable_start[], __memloom_protected_end[];

ml_word ml_state;
volatile size_t __memloom_repairs;
/* How much of the word a bytewise codec is decoding. */
static unsigned decoded_bytes;

static bool is_in_window(uintptr_t address, const char *start) {
  return address - (uintptr_t)start < __memloom_gp;
}

/* Only a bytewise codec in the split layout can take a misaligned access in one piece. */
static bool needs_bytes(uintptr_t address, unsigned bytes) {
  return (!__memloom_bytewise || __ML_STRIDE != 1) && (address & (bytes - 1));
}

/* Apart, so that the usual path saves no register. */
__attribute__((noinline, cold)) static ml_word load_bytes(uintptr_t address, unsigned bytes) {
  ml_word value = 0;
  while (bytes--)
    value = value << 8 | __memloom_load(address + bytes, 1);
  return value;
}

__attribute__((noinline, cold)) static void store_bytes(uintptr_t address, unsigned bytes, ml_word value) {
  for (; bytes--; value >>= 8)
    __memloom_store(address++, 1, value);
}

ml_word __memloom_load(uintptr_t address, unsigned bytes) {
  if (!is_in_window(address, __memloom_protected_start) && !is_in_window(address, __memloom_constants_start))
    return bytes == 1   ? *(volatile uint8_t *)address
           : bytes == 2 ? *(volatile uint16_t *)address
           : bytes == 4 ? *(volatile uint32_t *)address
                        : *(volatile ml_word *)address;
  if (needs_bytes(address, bytes))
    return load_bytes(address, bytes);
  decoded_bytes = bytes;
  __memloom_loader *load = bytes == 1 ? __memloom_lbu : bytes == 2 ? __memloom_lhu : __ML_LOAD_WORD;
#if __riscv_xlen == 64
  load = bytes == 4 ? __memloom_lwu : load;
#endif
  return load(address, 0, __memloom_second(address));
}

/* A store to flash is a command to its controller, so only RAM is protected here. */
void __memloom_store(uintptr_t address, unsigned bytes, ml_word value) {
  if (!is_in_window(address, __memloom_protected_start)) {
    switch (bytes) {
    case 1: *(volatile uint8_t *)address = (uint8_t)value; break;
    case 2: *(volatile uint16_t *)address = (uint16_t)value; break;
    case 4: *(volatile uint32_t *)address = (uint32_t)value; break;
    default: *(volatile ml_word *)address = value;
    }
  } else if (needs_bytes(address, bytes)) {
    store_bytes(address, bytes, value);
  } else {
    __memloom_storer *store = bytes == 1 ? __memloom_sb : bytes == 2 ? __memloom_sh : bytes == 4 ? __memloom_sw : __ML_STORE_WORD;
    store(address, value, __memloom_second(address));
  }
}

ml_word ml_repair(uintptr_t address, ml_word value) {
  __memloom_repairs++;
  if (address >= (uintptr_t)__memloom_writable_start && address < (uintptr_t)__memloom_protected_end)
    __memloom_store(address, __memloom_bytewise && decoded_bytes ? decoded_bytes : sizeof value, value);
  return value;
}
