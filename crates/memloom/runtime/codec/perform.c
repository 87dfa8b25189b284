/* Performs one memory instruction for woven code: after a failed check, for a codec too long to
   inline, and for atomics and semihosting calls. */
#include "runtime.h"
#include <stdbool.h>

struct frame __memloom_frame;
static ml_word *const x = __memloom_frame.registers;
enum { SP = 2, A0 = 10, A1 = 11, WORD = sizeof(ml_word) };

static uint32_t field(uint32_t instruction, unsigned lowest, unsigned length) {
  return instruction >> lowest & ((1u << length) - 1);
}

static intptr_t sign_extend(ml_word value, unsigned length) {
  return (intptr_t)(value << (8 * WORD - length)) >> (8 * WORD - length);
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

/* Sign-extending both operands keeps their order, signed or not. */
__attribute__((noinline)) static ml_word atomic(unsigned function, uintptr_t address, unsigned bytes, ml_word operand) {
  enum { ADD, SWAP, LR, SC, XOR, OR = 8, AND = 12, MIN = 16, MAX = 20, MINU = 24, MAXU = 28 };
  ml_word old = sign_extend(__memloom_load(address, bytes), 8 * bytes);
  ml_word new = operand = sign_extend(operand, 8 * bytes);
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
      __memloom_store(address, bytes, operand);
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
  __memloom_store(address, bytes, new);
  return old;
}

enum kind { SIGNED_LOAD, UNSIGNED_LOAD, STORE, FLOAT_LOAD, FLOAT_STORE };

/* Apart, like atomics, so that the usual path saves few registers. */
__attribute__((noinline)) static void access_float(bool is_store, unsigned data, uintptr_t address, unsigned bytes) {
  _Alignas(8) ml_word words[8 / WORD];
  unsigned step = bytes < WORD ? bytes : WORD;
  if (is_store)
    __memloom_read_float(data, words, bytes);
  for (unsigned done = 0; done < bytes; done += step)
    if (is_store)
      __memloom_store(address + done, step, words[done / WORD]);
    else
      words[done / WORD] = __memloom_load(address + done, step);
  if (!is_store)
    __memloom_write_float(data, words, bytes);
}

static void access(enum kind kind, unsigned data, uintptr_t address, unsigned bytes) {
  if (kind == STORE) {
    __memloom_store(address, bytes, x[data]);
  } else if (kind < STORE) {
    ml_word value = __memloom_load(address, bytes);
    x[data] = kind == SIGNED_LOAD ? (ml_word)sign_extend(value, 8 * bytes) : value;
  } else {
    access_float(kind == FLOAT_STORE, data, address, bytes);
  }
}

static void perform_uncompressed(uint32_t word) {
  enum { OP_LOAD = 0x03, OP_LOAD_FP = 0x07, OP_STORE = 0x23, OP_STORE_FP = 0x27, OP_AMO = 0x2f };
  unsigned opcode = field(word, 0, 7), rd = field(word, 7, 5), rs2 = field(word, 20, 5);
  unsigned bytes = 1u << field(word, 12, 2);
  ml_word base = x[field(word, 15, 5)];
  if (opcode == OP_LOAD || opcode == OP_LOAD_FP)
    access(opcode == OP_LOAD_FP ? FLOAT_LOAD : field(word, 14, 1) ? UNSIGNED_LOAD : SIGNED_LOAD, rd,
           base + sign_extend(word >> 20, 12), bytes);
  else if (opcode == OP_STORE || opcode == OP_STORE_FP)
    access(opcode == OP_STORE ? STORE : FLOAT_STORE, rs2, base + sign_extend(word >> 25 << 5 | rd, 12), bytes);
  else if (opcode == OP_AMO)
    x[rd] = atomic(word >> 27, base, bytes, x[rs2]);
  else
    x[A0] = __memloom_serve(x[A0], x[A1]);
}

/* Bit 15 marks a store, and the next two say what moves: a double, a word, or on RV32 a float and
   on RV64 a doubleword. Quadrant 2 has the forms that are based on sp. */
static void perform_compressed(uint32_t half) {
  enum { EBREAK = 0x9002 };
  unsigned is_store = field(half, 15, 1), what = field(half, 13, 2);
  unsigned bytes = what == 2 || (what == 3 && WORD == 4) ? 4 : 8;
  bool is_float = what == 1 || (what == 3 && WORD == 4);
  enum kind kind = is_store ? (is_float ? FLOAT_STORE : STORE) : (is_float ? FLOAT_LOAD : SIGNED_LOAD);
  unsigned data = 8 + field(half, 2, 3), bit_5 = field(half, 5, 1), bit_6 = field(half, 6, 1);
  ml_word base = x[8 + field(half, 7, 3)];
  if (half == EBREAK) {
    x[A0] = __memloom_serve(x[A0], x[A1]);
  } else if (what == 0) {
    /* Zcb's bytes and halfwords. */
    bool is_half = field(half, 10, 1);
    kind = field(half, 11, 1) ? STORE : is_half && bit_6 ? SIGNED_LOAD : UNSIGNED_LOAD;
    access(kind, data, base + (bit_5 << 1 | (is_half ? 0 : bit_6)), 1 + is_half);
  } else if (field(half, 0, 2) == 0) {
    access(kind, data, base + (field(half, 10, 3) << 3 | bit_5 << 6 | bit_6 << (bytes == 4 ? 2 : 7)), bytes);
  } else {
    /* Six bits, whose lowest are the offset's highest in place of those that alignment fixes. */
    unsigned bits = is_store ? field(half, 7, 6) : field(half, 12, 1) << 5 | field(half, 2, 5);
    access(kind, field(half, is_store ? 2 : 7, 5), x[SP] + ((bits & -bytes) | (bits & (bytes - 1)) << 6), bytes);
  }
}

void __memloom_perform(void) {
  uint32_t instruction = fetch(__memloom_frame.pc & ~1ul);
  x[0] = 0;
  (length_of(instruction) == 4 ? perform_uncompressed : perform_compressed)(instruction);
  __memloom_frame.pc += length_of(instruction);
}

/* In a stub, a jump follows the access and leads to the end of the check that failed. */
uintptr_t __memloom_access_pc(void) {
  enum { JUMP = 0x06f, COMPRESSED_JUMP = 0xa001 };
  uintptr_t access = __memloom_frame.pc & ~1ul, next = access + length_of(fetch(access));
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
