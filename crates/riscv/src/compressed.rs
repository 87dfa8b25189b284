//! The compressed extensions, as abbreviations of the instructions in the table.

use crate::instruction::Scatter;
use crate::{Instruction, Isa, Op, Register, Xlen, zcmp};
use std::collections::HashMap;
use std::sync::LazyLock;

const fn signed(runs: &'static [(u32, u32, u32)]) -> Scatter {
    Scatter { runs, signed: true }
}

const fn unsigned(runs: &'static [(u32, u32, u32)]) -> Scatter {
    Scatter { runs, signed: false }
}

const SMALL: Scatter = signed(&[(2, 0, 5), (12, 5, 1)]);
const STACK_ADDRESS: Scatter = unsigned(&[(6, 2, 1), (5, 3, 1), (11, 4, 2), (7, 6, 4)]);
const STACK_STEP: Scatter = signed(&[(6, 4, 1), (2, 5, 1), (5, 6, 1), (3, 7, 2), (12, 9, 1)]);
const WORD_OFFSET: Scatter = unsigned(&[(6, 2, 1), (10, 3, 3), (5, 6, 1)]);
const STACK_LOAD: Scatter = unsigned(&[(4, 2, 3), (12, 5, 1), (2, 6, 2)]);
const STACK_STORE: Scatter = unsigned(&[(9, 2, 4), (7, 6, 2)]);
const SHIFT: Scatter = unsigned(SMALL.runs);
const BYTE_OFFSET: Scatter = unsigned(&[(6, 0, 1), (5, 1, 1)]);
const HALF_OFFSET: Scatter = unsigned(&[(5, 1, 1)]);
const DOUBLE_OFFSET: Scatter = unsigned(&[(10, 3, 3), (5, 6, 2)]);
const STACK_LOAD_DOUBLE: Scatter = unsigned(&[(5, 3, 2), (12, 5, 1), (2, 6, 3)]);
const STACK_STORE_DOUBLE: Scatter = unsigned(&[(10, 3, 3), (7, 6, 3)]);
const BRANCH: Scatter = signed(&[(3, 1, 2), (10, 3, 2), (2, 5, 1), (5, 6, 2), (12, 8, 1)]);
const JUMP: Scatter = signed(&[
    (3, 1, 3),
    (11, 4, 1),
    (2, 5, 1),
    (7, 6, 1),
    (6, 7, 1),
    (9, 8, 2),
    (8, 10, 1),
    (12, 11, 1),
]);

const ZERO: Register = Register::ZERO;
const SP: Register = Register::SP;

pub(crate) fn expand(half: u16, isa: Isa) -> Option<Instruction> {
    let bits = u32::from(half);
    expand_zca(half, isa.xlen)
        .or_else(|| expand_zcb(bits, isa.xlen))
        .or_else(|| expand_float(bits, isa))
        .or_else(|| zcmp::decode(bits, isa.xlen).filter(|_| isa.has_zcmp))
}

/// One of the eight registers that a field of three bits can name.
fn short(bits: u32) -> Register {
    Register::from_field(8 + (bits & 7))
}

fn expand_zca(half: u16, xlen: Xlen) -> Option<Instruction> {
    let is_wide = xlen == Xlen::Rv64;
    let bits = u32::from(half);
    let (high, low) = (Register::from_field(bits >> 7), Register::from_field(bits >> 2));
    let (short_high, short_low) = (short(bits >> 7), short(bits >> 2));
    let small = SMALL.gather(bits);
    let bit_12 = bits >> 12 & 1 == 1;
    let shift = Some(SHIFT.gather(bits)).filter(|_| is_wide || !bit_12);
    let nonzero = |scatter: Scatter| Some(scatter.gather(bits)).filter(|&value| value != 0);
    let (op, rd, rs1, rs2, imm) = match (bits & 3, bits >> 13) {
        (0, 0) if bits == 0 => (Op::Unimp, ZERO, ZERO, ZERO, 0),
        (0, 0) => (Op::Addi, short_low, SP, ZERO, nonzero(STACK_ADDRESS)?),
        (0, 2) => (Op::Lw, short_low, short_high, ZERO, WORD_OFFSET.gather(bits)),
        (0, 6) => (Op::Sw, ZERO, short_high, short_low, WORD_OFFSET.gather(bits)),
        (0, 3) if is_wide => (Op::Ld, short_low, short_high, ZERO, DOUBLE_OFFSET.gather(bits)),
        (0, 7) if is_wide => (Op::Sd, ZERO, short_high, short_low, DOUBLE_OFFSET.gather(bits)),
        (1, 0) => (Op::Addi, high, high, ZERO, small),
        (1, 1) if is_wide && high != ZERO => (Op::Addiw, high, high, ZERO, small),
        (1, 1) if !is_wide => (Op::Jal, Register::RA, ZERO, ZERO, JUMP.gather(bits)),
        (1, 2) => (Op::Addi, high, ZERO, ZERO, small),
        (1, 3) if high == SP => (Op::Addi, SP, SP, ZERO, nonzero(STACK_STEP)?),
        (1, 3) => (Op::Lui, high, ZERO, ZERO, nonzero(SMALL)? << 12),
        (1, 4) => match (bits >> 10 & 3, bit_12) {
            (0, _) => (Op::Srli, short_high, short_high, ZERO, shift?),
            (1, _) => (Op::Srai, short_high, short_high, ZERO, shift?),
            (2, _) => (Op::Andi, short_high, short_high, ZERO, small),
            (3, false) => {
                let op = [Op::Sub, Op::Xor, Op::Or, Op::And][(bits >> 5 & 3) as usize];
                (op, short_high, short_high, short_low, 0)
            }
            (3, true) if is_wide => {
                let op = *[Op::Subw, Op::Addw].get((bits >> 5 & 3) as usize)?;
                (op, short_high, short_high, short_low, 0)
            }
            _ => return None,
        },
        (1, 5) => (Op::Jal, ZERO, ZERO, ZERO, JUMP.gather(bits)),
        (1, 6) => (Op::Beq, ZERO, short_high, ZERO, BRANCH.gather(bits)),
        (1, 7) => (Op::Bne, ZERO, short_high, ZERO, BRANCH.gather(bits)),
        (2, 0) => (Op::Slli, high, high, ZERO, shift?),
        (2, 2) if high != ZERO => (Op::Lw, high, SP, ZERO, STACK_LOAD.gather(bits)),
        (2, 3) if is_wide && high != ZERO => {
            (Op::Ld, high, SP, ZERO, STACK_LOAD_DOUBLE.gather(bits))
        }
        (2, 7) if is_wide => (Op::Sd, ZERO, SP, low, STACK_STORE_DOUBLE.gather(bits)),
        (2, 4) => match (bit_12, high, low) {
            (false, ZERO, ZERO) => return None,
            (false, _, ZERO) => (Op::Jalr, ZERO, high, ZERO, 0),
            (false, _, _) => (Op::Add, high, ZERO, low, 0),
            (true, ZERO, ZERO) => (Op::Ebreak, ZERO, ZERO, ZERO, 0),
            (true, _, ZERO) => (Op::Jalr, Register::RA, high, ZERO, 0),
            (true, _, _) => (Op::Add, high, high, low, 0),
        },
        (2, 6) => (Op::Sw, ZERO, SP, low, STACK_STORE.gather(bits)),
        _ => return None,
    };
    Some(Instruction { op, rd, rs1, rs2, imm })
}

fn expand_zcb(bits: u32, xlen: Xlen) -> Option<Instruction> {
    let (high, low) = (short(bits >> 7), short(bits >> 2));
    let (op, rd, rs2, imm) = match (bits & 3, bits >> 10, bits >> 5 & 3) {
        (0, 0x20, _) => (Op::Lbu, low, ZERO, BYTE_OFFSET.gather(bits)),
        (0, 0x21, 0 | 1) => (Op::Lhu, low, ZERO, HALF_OFFSET.gather(bits)),
        (0, 0x21, _) => (Op::Lh, low, ZERO, HALF_OFFSET.gather(bits)),
        (0, 0x22, _) => (Op::Sb, ZERO, low, BYTE_OFFSET.gather(bits)),
        (0, 0x23, 0 | 1) => (Op::Sh, ZERO, low, HALF_OFFSET.gather(bits)),
        (1, 0x27, 2) => (Op::Mul, high, low, 0),
        (1, 0x27, 3) => match bits >> 2 & 7 {
            0 => (Op::Andi, high, ZERO, 0xff),
            1 => (Op::SextB, high, ZERO, 0),
            2 => (Op::ZextH, high, ZERO, 0),
            3 => (Op::SextH, high, ZERO, 0),
            4 if xlen == Xlen::Rv64 => (Op::AddUw, high, ZERO, 0),
            5 => (Op::Xori, high, ZERO, -1),
            _ => return None,
        },
        _ => return None,
    };
    Some(Instruction { op, rd, rs1: high, rs2, imm })
}

/// Zcf, whose encodings RV64 gives to `ld` and `sd`, and Zcd, which Zcmp excludes.
fn expand_float(bits: u32, isa: Isa) -> Option<Instruction> {
    let (has_single, has_double) = (isa.xlen == Xlen::Rv32, !isa.has_zcmp);
    let (high, low) = (Register::from_field(bits >> 7), Register::from_field(bits >> 2));
    let (base, value) = (short(bits >> 7), short(bits >> 2));
    let (op, rd, rs1, rs2, offset) = match (bits & 3, bits >> 13) {
        (0, 1) if has_double => (Op::Fld, value, base, ZERO, DOUBLE_OFFSET),
        (0, 3) if has_single => (Op::Flw, value, base, ZERO, WORD_OFFSET),
        (0, 5) if has_double => (Op::Fsd, ZERO, base, value, DOUBLE_OFFSET),
        (0, 7) if has_single => (Op::Fsw, ZERO, base, value, WORD_OFFSET),
        (2, 1) if has_double => (Op::Fld, high, SP, ZERO, STACK_LOAD_DOUBLE),
        (2, 3) if has_single => (Op::Flw, high, SP, ZERO, STACK_LOAD),
        (2, 5) if has_double => (Op::Fsd, ZERO, SP, low, STACK_STORE_DOUBLE),
        (2, 7) if has_single => (Op::Fsw, ZERO, SP, low, STACK_STORE),
        _ => return None,
    };
    Some(Instruction { op, rd, rs1, rs2, imm: offset.gather(bits) })
}

/// The 16-bit encoding of `instruction` in Zca, which every core with compressed instructions has.
pub fn compress(instruction: Instruction, xlen: Xlen) -> Option<u16> {
    // Encodings that change nothing are hints, which a core may give a meaning of its own.
    let is_hint = |instruction: &Instruction| match instruction.op {
        Op::Addi if instruction.rd == instruction.rs1 && instruction.imm == 0 => true,
        Op::Slli | Op::Srli | Op::Srai if instruction.imm == 0 => true,
        Op::Addi | Op::Lui | Op::Slli | Op::Add => instruction.rd == Register::ZERO,
        _ => false,
    };
    fn encodings(xlen: Xlen) -> HashMap<Instruction, u16> {
        (0..=u16::MAX).filter_map(|half| Some((expand_zca(half, xlen)?, half))).collect()
    }
    static ENCODINGS: [LazyLock<HashMap<Instruction, u16>>; 2] =
        [LazyLock::new(|| encodings(Xlen::Rv32)), LazyLock::new(|| encodings(Xlen::Rv64))];
    ENCODINGS[xlen as usize].get(&instruction).copied().filter(|_| !is_hint(&instruction))
}
