//! What a memory instruction means, whatever kind of register it names.

use crate::memory_map::extent;
use memloom_riscv::{Instruction, Memory, Op, Register, Xlen};
use memloom_sim::{Bus, Hart};
use std::ops::Range;

/// What a register of this width keeps of `value`.
pub(crate) fn wrap(xlen: Xlen, value: u64) -> u64 {
    value & low_bytes(xlen.bytes().into())
}

/// The mask for one to eight bytes.
pub(crate) fn low_bytes(bytes: u32) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// How many bytes an instruction reads or writes, if it makes exactly one access.
pub(crate) fn width(op: Op) -> Option<u32> {
    use Memory::{Atomic, Load, LoadFloat, Stack, Store, StoreFloat};
    match op.memory()? {
        Load { bytes, .. }
        | Store { bytes }
        | LoadFloat { bytes }
        | StoreFloat { bytes }
        | Atomic { bytes } => Some(bytes.into()),
        Stack => None,
    }
}

pub(crate) fn is_load(op: Op) -> bool {
    matches!(op.memory(), Some(Memory::Load { .. } | Memory::LoadFloat { .. }))
}

pub(crate) fn is_store(op: Op) -> bool {
    matches!(op.memory(), Some(Memory::Store { .. } | Memory::StoreFloat { .. }))
}

/// What an access adds to its base. An atomic's immediate holds its ordering instead.
pub(crate) fn displacement(instruction: Instruction) -> i64 {
    match instruction.op.memory() {
        Some(Memory::Atomic { .. }) => 0,
        _ => instruction.imm.into(),
    }
}

pub(crate) fn address_from(xlen: Xlen, base: u64, instruction: Instruction) -> u64 {
    wrap(xlen, base.wrapping_add_signed(displacement(instruction)))
}

/// The base with which an access goes to `address`.
pub(crate) fn base_for(xlen: Xlen, address: u64, instruction: Instruction) -> u64 {
    wrap(xlen, address.wrapping_add_signed(-displacement(instruction)))
}

/// The bytes that an instruction touches, if it makes exactly one access.
pub(crate) fn touched_from(xlen: Xlen, base: u64, instruction: Instruction) -> Option<Range<u64>> {
    Some(extent(address_from(xlen, base, instruction), width(instruction.op)?))
}

/// A register of either kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    Integer(Register),
    Float(Register),
}

impl Operand {
    /// An instruction's `rd` and `rs2`.
    pub fn result_and_data(instruction: Instruction) -> [Self; 2] {
        let [result_is_float, _, data_is_float] = instruction.op.float_operands();
        [(result_is_float, instruction.rd), (data_is_float, instruction.rs2)].map(
            |(is_float, register)| {
                if is_float { Self::Float(register) } else { Self::Integer(register) }
            },
        )
    }

    pub fn get(self, hart: &Hart) -> u64 {
        match self {
            Self::Integer(register) => hart.get(register),
            Self::Float(register) => hart.get_float(register),
        }
    }

    /// Returns what the register then holds.
    pub fn set(self, hart: &mut Hart, value: u64) -> u64 {
        match self {
            Self::Integer(register) => hart.set(register, value),
            Self::Float(register) => hart.set_float(register, value),
        }
        self.get(hart)
    }
}

/// The whole words that an access touches: one, or two for `fld` and `fsd` on RV32. The value of
/// a span is its words side by side, and so is each of its two cells.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub address: u32,
    pub bytes: u32,
    pub word_bytes: u32,
}

impl Span {
    pub fn around(xlen: Xlen, address: u32, access_bytes: u32) -> Self {
        let word_bytes = u32::from(xlen.bytes());
        Self {
            address: address & !(word_bytes - 1),
            bytes: access_bytes.max(word_bytes),
            word_bytes,
        }
    }

    /// The address of each word, and its lowest bit in the span's value.
    pub fn words(self) -> impl Iterator<Item = (u32, u32)> {
        let offsets = (0..self.bytes).step_by(self.word_bytes as usize);
        offsets.map(move |offset| (self.address.wrapping_add(offset), 8 * offset))
    }

    /// The word of `value` that starts at this bit.
    pub fn word_of(self, value: u64, shift: u32) -> u64 {
        value >> shift & low_bytes(self.word_bytes)
    }
}

/// Up to eight bytes of plain memory, on which the simulator shows what an instruction means.
#[derive(Clone, Copy, Default)]
pub(crate) struct PlainBytes {
    pub address: u32,
    pub length: u32,
    pub value: u64,
}

impl PlainBytes {
    pub fn new(span: Span, value: u64) -> Self {
        Self { address: span.address, length: span.bytes, value }
    }

    /// The shift and the mask of an access, if it lies within these bytes.
    pub fn field(&self, address: u32, bytes: u8) -> Option<(u32, u64)> {
        let (offset, bytes) = (address.wrapping_sub(self.address), u32::from(bytes));
        (offset <= self.length.checked_sub(bytes)?)
            .then(|| (8 * offset, low_bytes(bytes) << (8 * offset)))
    }
}

impl Bus for PlainBytes {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        self.field(address, bytes).map(|(shift, mask)| (self.value & mask) >> shift)
    }

    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let (shift, mask) = self.field(address, bytes)?;
        self.value = self.value & !mask | value << shift & mask;
        Some(())
    }
}
