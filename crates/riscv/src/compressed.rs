//! The C extension on RV32, as abbreviations of the instructions in the table.

use crate::instruction::Scatter;
use crate::{Instruction, Op, Register};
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

pub(crate) fn expand(half: u16) -> Option<Instruction> {
    const ZERO: Register = Register::ZERO;
    const SP: Register = Register::SP;
    let bits = u32::from(half);
    let (high, low) = (Register::from_field(bits >> 7), Register::from_field(bits >> 2));
    let short = |at: u32| Register::from_field(8 + (bits >> at & 7));
    let (short_high, short_low) = (short(7), short(2));
    let small = SMALL.gather(bits);
    let bit_12 = bits >> 12 & 1 == 1;
    let nonzero = |scatter: Scatter| Some(scatter.gather(bits)).filter(|&value| value != 0);
    let (op, rd, rs1, rs2, imm) = match (bits & 3, bits >> 13) {
        (0, 0) if bits == 0 => (Op::Unimp, ZERO, ZERO, ZERO, 0),
        (0, 0) => (Op::Addi, short_low, SP, ZERO, nonzero(STACK_ADDRESS)?),
        (0, 2) => (Op::Lw, short_low, short_high, ZERO, WORD_OFFSET.gather(bits)),
        (0, 6) => (Op::Sw, ZERO, short_high, short_low, WORD_OFFSET.gather(bits)),
        (1, 0) => (Op::Addi, high, high, ZERO, small),
        (1, 1) => (Op::Jal, Register::RA, ZERO, ZERO, JUMP.gather(bits)),
        (1, 2) => (Op::Addi, high, ZERO, ZERO, small),
        (1, 3) if high == SP => (Op::Addi, SP, SP, ZERO, nonzero(STACK_STEP)?),
        (1, 3) => (Op::Lui, high, ZERO, ZERO, nonzero(SMALL)? << 12),
        (1, 4) => match (bits >> 10 & 3, bit_12) {
            (0, false) => (Op::Srli, short_high, short_high, ZERO, small),
            (1, false) => (Op::Srai, short_high, short_high, ZERO, small),
            (2, _) => (Op::Andi, short_high, short_high, ZERO, small),
            (3, false) => {
                let op = [Op::Sub, Op::Xor, Op::Or, Op::And][(bits >> 5 & 3) as usize];
                (op, short_high, short_high, short_low, 0)
            }
            _ => return None,
        },
        (1, 5) => (Op::Jal, ZERO, ZERO, ZERO, JUMP.gather(bits)),
        (1, 6) => (Op::Beq, ZERO, short_high, ZERO, BRANCH.gather(bits)),
        (1, 7) => (Op::Bne, ZERO, short_high, ZERO, BRANCH.gather(bits)),
        (2, 0) if !bit_12 => (Op::Slli, high, high, ZERO, small),
        (2, 2) if high != ZERO => (Op::Lw, high, SP, ZERO, STACK_LOAD.gather(bits)),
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

/// The 16-bit encoding of `instruction`, if it has one.
pub fn compress(instruction: Instruction) -> Option<u16> {
    // Encodings that change nothing are hints, which a core may give a meaning of its own.
    let is_hint = |instruction: &Instruction| match instruction.op {
        Op::Addi if instruction.rd == instruction.rs1 && instruction.imm == 0 => true,
        Op::Slli | Op::Srli | Op::Srai if instruction.imm == 0 => true,
        Op::Addi | Op::Lui | Op::Slli | Op::Add => instruction.rd == Register::ZERO,
        _ => false,
    };
    static ENCODINGS: LazyLock<HashMap<Instruction, u16>> =
        LazyLock::new(|| (0..=u16::MAX).filter_map(|half| Some((expand(half)?, half))).collect());
    ENCODINGS.get(&instruction).copied().filter(|_| !is_hint(&instruction))
}
