/* Performs one memory instruction for woven code: after a failed check, for a codec too long to
   inline, and for atomics and semihosting calls. */
#include "runtime.h"
#include <stdbool.h>

extern char __memloom_protected_start[], __memloom_distance[];
extern const int __memloom_bytewise;
ml_word __memloom_lbu(uintptr_t), __memloom_lhu(uintptr_t), __memloom_lw(uintptr_t);
void __memloom_sb(uintptr_t, ml_word), __memloom_sh(uintptr_t, ml_word), __memloom_sw(uintptr_t, ml_word);

struct frame __memloom_frame;
static ml_word *const x = __memloom_frame.registers;
enum { SP = 2, A0 = 10, A1 = 11 };

static bool is_plain(uintptr_t address) {
  return address - (uintptr_t)__memloom_protected_start >= (uintptr_t)__memloom_distance;
}

/* A whole-word code cannot take a misaligned access in one piece. */
static bool needs_bytes(uintptr_t address, unsigned bytes) {
  return !__memloom_bytewise && (address & (bytes - 1));
}

ml_word __memloom_load(uintptr_t address, unsigned bytes) {
  if (is_plain(address))
    return bytes == 1   ? *(volatile uint8_t *)address
           : bytes == 2 ? *(volatile uint16_t *)address
                        : *(volatile uint32_t *)address;
  if (!needs_bytes(address, bytes))
    return (bytes == 1 ? __memloom_lbu : bytes == 2 ? __memloom_lhu : __memloom_lw)(address);
  ml_word value = 0;
  while (bytes--)
    value = value << 8 | __memloom_lbu(address + bytes);
  return value;
}

void __memloom_store(uintptr_t address, unsigned bytes, ml_word value) {
  if (is_plain(address) && bytes == 1)
    *(volatile uint8_t *)address = (uint8_t)value;
  else if (is_plain(address) && bytes == 2)
    *(volatile uint16_t *)address = (uint16_t)value;
  else if (is_plain(address))
    *(volatile uint32_t *)address = value;
  else if (!needs_bytes(address, bytes))
    (bytes == 1 ? __memloom_sb : bytes == 2 ? __memloom_sh : __memloom_sw)(address, value);
  else
    for (; bytes--; value >>= 8)
      __memloom_sb(address++, value);
}

static uint32_t field(uint32_t instruction, unsigned lowest, unsigned length) {
  return instruction >> lowest & ((1u << length) - 1);
}

static int32_t sign_extend(uint32_t value, unsigned length) {
  return (int32_t)(value << (32 - length)) >> (32 - length);
}

static unsigned length_of(uint32_t instruction) { return (instruction & 3) == 3 ? 4 : 2; }

static uint32_t fetch(uintptr_t pc) {
  const volatile uint16_t *halves = (const uint16_t *)pc;
  uint32_t low = halves[0];
  return length_of(low) == 2 ? low : low | (uint32_t)halves[1] << 16;
}

/* An SC succeeds if the word still has the value that the LR saw. The stack pointer tells whose LR
   that was, for an interrupt handler or another task may have made its own since. */
static struct {
  uintptr_t address, stack;
  ml_word value;
  bool is_held;
} reservation;

static ml_word atomic(unsigned function, uintptr_t address, ml_word operand) {
  enum { ADD, SWAP, LR, SC, XOR, OR = 8, AND = 12, MIN = 16, MAX = 20, MINU = 24, MAXU = 28 };
  ml_word old = __memloom_load(address, 4), new = operand;
  switch (function) {
  case LR:
    reservation.address = address, reservation.stack = x[SP], reservation.value = old;
    reservation.is_held = true;
    return old;
  case SC: {
    bool holds = reservation.is_held && reservation.address == address &&
                 reservation.stack == x[SP] && reservation.value == old;
    reservation.is_held = false;
    if (holds)
      __memloom_store(address, 4, operand);
    return !holds;
  }
  case ADD: new = old + operand; break;
  case XOR: new = old ^ operand; break;
  case OR: new = old | operand; break;
  case AND: new = old & operand; break;
  case MIN: new = (intptr_t)old < (intptr_t)operand ? old : operand; break;
  case MAX: new = (intptr_t)old > (intptr_t)operand ? old : operand; break;
  case MINU: new = old < operand ? old : operand; break;
  case MAXU: new = old > operand ? old : operand; break;
  }
  __memloom_store(address, 4, new);
  return old;
}

static void perform_uncompressed(uint32_t word) {
  enum { LOAD = 0x03, STORE = 0x23, AMO = 0x2f };
  ml_word *result = &x[field(word, 7, 5)], base = x[field(word, 15, 5)], operand = x[field(word, 20, 5)];
  unsigned bytes = 1u << field(word, 12, 2);
  switch (field(word, 0, 7)) {
  case LOAD: {
    ml_word value = __memloom_load(base + sign_extend(word >> 20, 12), bytes);
    *result = field(word, 14, 1) ? value : (ml_word)sign_extend(value, 8 * bytes);
    break;
  }
  case STORE:
    __memloom_store(base + sign_extend(word >> 25 << 5 | field(word, 7, 5), 12), bytes, operand);
    break;
  case AMO: *result = atomic(word >> 27, base, operand); break;
  default: x[A0] = __memloom_serve(x[A0], x[A1]);
  }
}

static void perform_compressed(uint32_t half) {
  enum { LW = 0x4000, SW = 0xc000, LWSP = 0x4002, SWSP = 0xc002 };
  ml_word *data = &x[8 + field(half, 2, 3)];
  uintptr_t address = x[8 + field(half, 7, 3)] +
                      (field(half, 6, 1) << 2 | field(half, 10, 3) << 3 | field(half, 5, 1) << 6);
  switch (half & 0xe003) {
  case LW: *data = __memloom_load(address, 4); break;
  case SW: __memloom_store(address, 4, *data); break;
  case LWSP:
    address = x[SP] + (field(half, 4, 3) << 2 | field(half, 12, 1) << 5 | field(half, 2, 2) << 6);
    x[field(half, 7, 5)] = __memloom_load(address, 4);
    break;
  case SWSP:
    address = x[SP] + (field(half, 9, 4) << 2 | field(half, 7, 2) << 6);
    __memloom_store(address, 4, x[field(half, 2, 5)]);
    break;
  default: x[A0] = __memloom_serve(x[A0], x[A1]);
  }
}

void __memloom_perform(void) {
  uint32_t instruction = fetch(__memloom_frame.pc & ~1u);
  x[0] = 0;
  (length_of(instruction) == 4 ? perform_uncompressed : perform_compressed)(instruction);
  __memloom_frame.pc += length_of(instruction);
}

/* In a stub, a jump follows the access and leads to the end of the check that failed. */
uintptr_t __memloom_access_pc(void) {
  enum { JUMP = 0x06f, COMPRESSED_JUMP = 0xa001 };
  uintptr_t access = __memloom_frame.pc & ~1u, next = access + length_of(fetch(access));
  uint32_t jump = fetch(next);
  if (field(jump, 0, 12) == JUMP)
    next += sign_extend(field(jump, 21, 10) << 1 | field(jump, 20, 1) << 11 | field(jump, 12, 8) << 12 |
                            field(jump, 31, 1) << 20, 21);
  else if ((jump & 0xe003) == COMPRESSED_JUMP)
    next += sign_extend(field(jump, 3, 3) << 1 | field(jump, 11, 1) << 4 | field(jump, 2, 1) << 5 |
                            field(jump, 7, 1) << 6 | field(jump, 6, 1) << 7 | field(jump, 9, 2) << 8 |
                            field(jump, 8, 1) << 10 | field(jump, 12, 1) << 11, 12);
  else
    return access;
  return next - length_of(fetch(next - 4));
}
