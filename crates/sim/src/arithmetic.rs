//! The instructions whose result follows from their operands alone, for a word of `WORD` bytes.
//!
//! Operands are zero-extended and results are cut to the word, so one expression serves both
//! widths. The `w` instructions of RV64 are the same expressions on four bytes.

use crate::bits::{sign_extend, truncate};
use memloom_riscv::Op;

/// Whether a branch is taken. `None` if `op` is no branch.
#[inline(always)]
pub fn branches<const WORD: u8>(op: Op, left: u64, right: u64) -> Option<bool> {
    Some(match op {
        Op::Beq => left == right,
        Op::Bne => left != right,
        Op::Blt => sign_extend(left, WORD) < sign_extend(right, WORD),
        Op::Bge => sign_extend(left, WORD) >= sign_extend(right, WORD),
        Op::Bltu => left < right,
        Op::Bgeu => left >= right,
        _ => return None,
    })
}

/// The value for `rd`. `None` if `op` needs more than `rs1`, `rs2` and the immediate.
#[inline(always)]
pub fn compute<const WORD: u8>(op: Op, left: u64, right: u64, immediate: i32) -> Option<u64> {
    let immediate = immediate as u64;
    let signed = |value: u64| sign_extend(value, WORD);
    let from_word = |value: u64| sign_extend(value, 4) as u64;
    let low_word = |value: u64| truncate(value, 4);
    let bits = 8 * u32::from(WORD);
    let place = |value: u64| value as u32 % bits;
    let result = match op {
        Op::Lui => immediate,
        Op::Addi => left.wrapping_add(immediate),
        Op::Slti => u64::from(signed(left) < immediate as i64),
        Op::Sltiu => u64::from(left < truncate(immediate, WORD)),
        Op::Xori => left ^ immediate,
        Op::Ori => left | immediate,
        Op::Andi => left & immediate,
        Op::Slli => left << place(immediate),
        Op::Srli => left >> place(immediate),
        Op::Srai => (signed(left) >> place(immediate)) as u64,
        Op::Add => left.wrapping_add(right),
        Op::Sub => left.wrapping_sub(right),
        Op::Sll => left << place(right),
        Op::Slt => u64::from(signed(left) < signed(right)),
        Op::Sltu => u64::from(left < right),
        Op::Xor => left ^ right,
        Op::Srl => left >> place(right),
        Op::Sra => (signed(left) >> place(right)) as u64,
        Op::Or => left | right,
        Op::And => left & right,
        Op::Addiw => from_word(left.wrapping_add(immediate)),
        Op::Slliw => from_word(left << (immediate % 32)),
        Op::Srliw => from_word(low_word(left) >> (immediate % 32)),
        Op::Sraiw => (left as i32 >> (immediate % 32)) as u64,
        Op::Addw => from_word(left.wrapping_add(right)),
        Op::Subw => from_word(left.wrapping_sub(right)),
        Op::Sllw => from_word(left << (right % 32)),
        Op::Srlw => from_word(low_word(left) >> (right % 32)),
        Op::Sraw => (left as i32 >> (right % 32)) as u64,

        Op::Mul => left.wrapping_mul(right),
        Op::Mulh => ((i128::from(signed(left)) * i128::from(signed(right))) >> bits) as u64,
        Op::Mulhsu => ((i128::from(signed(left)) * i128::from(right)) >> bits) as u64,
        Op::Mulhu => ((u128::from(left) * u128::from(right)) >> bits) as u64,
        Op::Div => divide(signed(left), signed(right)),
        Op::Divu => left.checked_div(right).unwrap_or(u64::MAX),
        Op::Rem => remainder(signed(left), signed(right)),
        Op::Remu => left.checked_rem(right).unwrap_or(left),
        Op::Mulw => from_word(left.wrapping_mul(right)),
        Op::Divw => from_word(divide(sign_extend(left, 4), sign_extend(right, 4))),
        Op::Divuw => from_word(divide(low_word(left) as i64, low_word(right) as i64)),
        Op::Remw => from_word(remainder(sign_extend(left, 4), sign_extend(right, 4))),
        Op::Remuw => from_word(remainder(low_word(left) as i64, low_word(right) as i64)),

        Op::Sh1add => right.wrapping_add(left << 1),
        Op::Sh2add => right.wrapping_add(left << 2),
        Op::Sh3add => right.wrapping_add(left << 3),
        Op::AddUw => right.wrapping_add(low_word(left)),
        Op::Sh1addUw => right.wrapping_add(low_word(left) << 1),
        Op::Sh2addUw => right.wrapping_add(low_word(left) << 2),
        Op::Sh3addUw => right.wrapping_add(low_word(left) << 3),
        Op::SlliUw => low_word(left) << place(immediate),

        Op::Andn => left & !right,
        Op::Orn => left | !right,
        Op::Xnor => left ^ !right,
        Op::Min => signed(left).min(signed(right)) as u64,
        Op::Max => signed(left).max(signed(right)) as u64,
        Op::Minu => left.min(right),
        Op::Maxu => left.max(right),
        Op::Rol => rotate_right(left, right.wrapping_neg(), WORD),
        Op::Ror => rotate_right(left, right, WORD),
        Op::Rori => rotate_right(left, immediate, WORD),
        Op::Rolw => rotate_right(left, right.wrapping_neg(), 4),
        Op::Rorw => rotate_right(left, right, 4),
        Op::Roriw => rotate_right(left, immediate, 4),
        Op::Clz => (left.leading_zeros() - (64 - bits)).into(),
        Op::Ctz => left.trailing_zeros().min(bits).into(),
        Op::Cpop => left.count_ones().into(),
        Op::Clzw => (left as u32).leading_zeros().into(),
        Op::Ctzw => (left as u32).trailing_zeros().into(),
        Op::Cpopw => (left as u32).count_ones().into(),
        Op::SextB => left as i8 as u64,
        Op::SextH => left as i16 as u64,
        Op::ZextH => truncate(left, 2),
        Op::Rev8 => left.swap_bytes() >> (64 - bits),
        Op::OrcB => u64::from_le_bytes(left.to_le_bytes().map(|byte| 255 * byte.min(1))),

        Op::Bclr => left & !(1 << place(right)),
        Op::Bclri => left & !(1 << place(immediate)),
        Op::Bext => left >> place(right) & 1,
        Op::Bexti => left >> place(immediate) & 1,
        Op::Binv => left ^ 1 << place(right),
        Op::Binvi => left ^ 1 << place(immediate),
        Op::Bset => left | 1 << place(right),
        Op::Bseti => left | 1 << place(immediate),
        _ => return None,
    };
    Some(truncate(result, WORD))
}

fn divide(dividend: i64, divisor: i64) -> u64 {
    if divisor == 0 { u64::MAX } else { dividend.wrapping_div(divisor) as u64 }
}

fn remainder(dividend: i64, divisor: i64) -> u64 {
    if divisor == 0 { dividend as u64 } else { dividend.wrapping_rem(divisor) as u64 }
}

#[inline(always)]
fn rotate_right(value: u64, places: u64, bytes: u8) -> u64 {
    match bytes {
        4 => (value as i32).rotate_right(places as u32) as u64,
        _ => value.rotate_right(places as u32),
    }
}
