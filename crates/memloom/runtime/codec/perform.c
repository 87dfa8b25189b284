/* Performs one memory instruction for woven code: after a failed check, for a codec too long to
   inline, and for atomics and semihosting calls. */
#include "runtime.h"
#include <stdbool.h>

struct frame __memloom_frame;
static ml_word *const x = __memloom_frame.registers;
enum { SP = 2, GP = 3, T0 = 5, A0 = 10, A1 = 11, WORD = sizeof(ml_word) };

static uint32_t field(uint32_t instruction, unsigned lowest, unsigned length) {
  return instruction >> lowest & ((1u << length) - 1);
}

static intptr_t sign_extend(ml_word value, unsigned length) {
  return (intptr_t)(value << (8 * WORD - length)) >> (8 * WORD - length);
}

static unsigned length_of(uint32_t instruction) { return (instruction & 3) == 3 ? 4 : 2; }

__attribute__((noinline)) static uint32_t fetch(uintptr_t pc) {
  const volatile uint16_t *halves = (const uint16_t *)pc;
  uint32_t low = halves[0];
  return length_of(low) == 2 ? low : low | (uint32_t)halves[1] << 16;
}

static uintptr_t behind(uintptr_t pc) { return pc + length_of(*(const volatile uint16_t *)pc); }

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

struct access {
  enum kind kind;
  unsigned data, base, bytes;
  intptr_t offset;
};

static void perform_access(const struct access *access, uintptr_t address) {
  if (access->kind == STORE) {
    __memloom_store(address, access->bytes, x[access->data]);
  } else if (access->kind < STORE) {
    ml_word value = __memloom_load(address, access->bytes);
    x[access->data] = access->kind == SIGNED_LOAD ? (ml_word)sign_extend(value, 8 * access->bytes) : value;
  } else {
    access_float(access->kind == FLOAT_STORE, access->data, address, access->bytes);
  }
}

static struct access decode_uncompressed(uint32_t word) {
  unsigned rd = field(word, 7, 5), base = field(word, 15, 5), bytes = 1u << field(word, 12, 2);
  bool is_float = field(word, 2, 1);
  if (field(word, 5, 1))
    return (struct access){is_float ? FLOAT_STORE : STORE, field(word, 20, 5), base, bytes,
                           sign_extend(word >> 25 << 5 | rd, 12)};
  enum kind kind = is_float ? FLOAT_LOAD : field(word, 14, 1) ? UNSIGNED_LOAD : SIGNED_LOAD;
  return (struct access){kind, rd, base, bytes, sign_extend(word >> 20, 12)};
}

/* Bit 15 marks a store, and the next two say what moves: a double, a word, or on RV32 a float and
   on RV64 a doubleword. Quadrant 2 has the forms that are based on sp. */
static struct access decode_compressed(uint32_t half) {
  unsigned is_store = field(half, 15, 1), what = field(half, 13, 2);
  unsigned bytes = what == 2 || (what == 3 && WORD == 4) ? 4 : 8;
  bool is_float = what == 1 || (what == 3 && WORD == 4);
  enum kind kind = is_store ? (is_float ? FLOAT_STORE : STORE) : (is_float ? FLOAT_LOAD : SIGNED_LOAD);
  unsigned data = 8 + field(half, 2, 3), base = 8 + field(half, 7, 3);
  unsigned bit_5 = field(half, 5, 1), bit_6 = field(half, 6, 1);
  if (what == 0) {
    /* Zcb's bytes and halfwords. */
    bool is_half = field(half, 10, 1);
    kind = field(half, 11, 1) ? STORE : is_half && bit_6 ? SIGNED_LOAD : UNSIGNED_LOAD;
    return (struct access){kind, data, base, 1 + is_half, bit_5 << 1 | (is_half ? 0 : bit_6)};
  }
  if (field(half, 0, 2) == 0)
    return (struct access){kind, data, base, bytes,
                           field(half, 10, 3) << 3 | bit_5 << 6 | bit_6 << (bytes == 4 ? 2 : 7)};
  /* Six bits, whose lowest are the offset's highest in place of those that alignment fixes. */
  unsigned bits = is_store ? field(half, 7, 6) : field(half, 12, 1) << 5 | field(half, 2, 5);
  return (struct access){kind, field(half, is_store ? 2 : 7, 5), SP, bytes,
                         (bits & -bytes) | (bits & (bytes - 1)) << 6};
}

__attribute__((noinline)) static struct access decode(uint32_t instruction) {
  return (length_of(instruction) == 4 ? decode_uncompressed : decode_compressed)(instruction);
}

/* Zero unless the instruction is a jump. */
__attribute__((noinline)) static intptr_t jump_distance(uint32_t jump) {
  enum { JUMP = 0x06f, COMPRESSED_JUMP = 0xa001 };
  if (field(jump, 0, 12) == JUMP)
    return sign_extend(field(jump, 21, 10) << 1 | field(jump, 20, 1) << 11 | field(jump, 12, 8) << 12 |
                           field(jump, 31, 1) << 20, 21);
  if ((jump & 0xe003) == COMPRESSED_JUMP)
    return sign_extend(field(jump, 3, 3) << 1 | field(jump, 11, 1) << 4 | field(jump, 2, 1) << 5 |
                           field(jump, 7, 1) << 6 | field(jump, 6, 1) << 7 | field(jump, 9, 2) << 8 |
                           field(jump, 8, 1) << 10 | field(jump, 12, 1) << 11, 12);
  return 0;
}

static bool is_ebreak(uint32_t instruction) { return instruction == 0x00100073 || instruction == 0x9002; }

/* An assembler makes a `beq` and a jump of a `bne` that does not reach. */
static uintptr_t behind_check(uintptr_t pc) {
  enum { BRANCH = 0x63 };
  for (uint32_t instruction; field(instruction = fetch(pc), 0, 7) != BRANCH; pc = behind(pc))
    if (is_ebreak(instruction))
      __memloom_die("memloom: a software breakpoint hides a load whose check failed; use hbreak\n", 1);
  return field(fetch(pc), 12, 1) ? pc + 4 : behind(pc + 4);
}

/* What follows the call is the instruction, or a jump to a load whose check has failed. */
void __memloom_perform(void) {
  enum { AMO = 0x2f };
  uintptr_t pc = __memloom_frame.pc & ~1ul, next = behind(pc);
  uint32_t word = fetch(pc);
  x[0] = 0;
  if (field(word, 0, 7) == AMO) {
    x[field(word, 7, 5)] = atomic(word >> 27, x[field(word, 15, 5)], 1u << field(word, 12, 2), x[field(word, 20, 5)]);
  } else if (is_ebreak(word)) {
    x[A0] = __memloom_serve(x[A0], x[A1]);
  } else {
    uintptr_t load = pc + jump_distance(word);
    struct access access = decode(fetch(load));
    uintptr_t address = x[access.base] + access.offset;
    if (load != pc) {
      next = behind_check(load);
      if (access.data == access.base) {
        struct access second = decode(fetch(behind(load)));
        address = x[second.base] + second.offset - x[GP];
      }
    }
    perform_access(&access, address);
  }
  __memloom_frame.pc += next - pc;
}

/* In a stub, a jump leads to the load that is repeated, or follows the access and leads to the end
   of the check that failed. In a shared routine, the access is the call. */
uintptr_t __memloom_access_pc(void) {
  extern const uintptr_t __memloom_routines[2];
  uintptr_t pc = __memloom_frame.pc & ~1ul, next = behind(pc);
  if (pc >= __memloom_routines[0] && pc < __memloom_routines[1])
    return x[T0] - 4;
  intptr_t back = jump_distance(fetch(next));
  if (back == 0 || jump_distance(fetch(pc)))
    return pc + jump_distance(fetch(pc));
  return next + back - length_of(fetch(next + back - 4));
}
