//! The custom instructions that a program's policies declare.

use crate::Error;
use serde::{Deserialize, Serialize};

pub const INSTRUCTIONS_SECTION: &str = ".memloom.instructions";
const VERSION: u32 = 1;

/// The trap handler that emulates them.
pub const EMULATOR: &str = "__memloom_emulate";
/// What every trap handler calls first. It returns only from a trap that it cannot emulate.
pub const TRAP_FILTER: &str = "__memloom_filter_trap";
/// Brings back what the hardware told a trap handler, if emulation has overwritten it since.
pub const TRAP_RESTORE: &str = "__memloom_restore_trap_state";
/// Defined by `ML_TRAP_ENTRY`: the program has seen to its trap handlers in assembly.
pub const ASSEMBLY_TRAP_ENTRY: &str = "__memloom_assembly_trap_entry";

/// One entry of [`INSTRUCTIONS_SECTION`]: the version, a space, this as JSON, and a NUL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    pub name: String,
    /// A word is this instruction if `word & mask == bits`.
    pub mask: u32,
    pub bits: u32,
    /// It writes `rd`.
    pub has_result: bool,
    /// What it reads: one for each parameter of its meaning.
    pub operands: Vec<Operand>,
    pub memory: Memory,
    /// It reads or changes something besides registers and the program's memory.
    pub has_state: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operand {
    Register(RegisterField),
    Immediate(Immediate),
    /// `rs1` plus an offset.
    Address(Immediate),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RegisterField {
    Rd,
    Rs1,
    Rs2,
    Rs3,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Immediate {
    /// Runs of bits in the word, as `(highest, lowest)`, from the most significant on.
    pub runs: Vec<(u32, u32)>,
    pub is_signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Memory {
    None,
    /// At `rs1`, plus the offset if there is an [`Operand::Address`].
    At(Access),
    /// At some other address, at several, or only at times.
    Elsewhere,
}

/// One load, one store, or a load and then a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub bytes: u8,
    pub loads: bool,
    pub stores: bool,
}

impl RegisterField {
    pub const fn lowest_bit(self) -> u32 {
        match self {
            Self::Rd => 7,
            Self::Rs1 => 15,
            Self::Rs2 => 20,
            Self::Rs3 => 27,
        }
    }
}

impl Immediate {
    pub fn width(&self) -> u32 {
        self.runs.iter().map(|(highest, lowest)| highest - lowest + 1).sum()
    }

    pub fn range(&self) -> std::ops::RangeInclusive<i64> {
        let count = 1 << self.width();
        if self.is_signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }

    pub fn read(&self, word: u32) -> i64 {
        let value = self.runs.iter().fold(0, |value, &(highest, lowest)| {
            let length = highest - lowest + 1;
            value << length | i64::from(word >> lowest) & ((1 << length) - 1)
        });
        if self.range().contains(&value) { value } else { value - (1 << self.width()) }
    }

    /// The bits of a word that hold this value, unless it is out of range.
    pub fn write(&self, value: i64) -> Option<u32> {
        let (mut rest, mut word) = (value, 0);
        for &(highest, lowest) in self.runs.iter().rev() {
            let length = highest - lowest + 1;
            word |= ((rest & ((1 << length) - 1)) as u32) << lowest;
            rest >>= length;
        }
        self.range().contains(&value).then_some(word)
    }

    fn is_sound(&self) -> bool {
        let is_in_word = |&(highest, lowest): &(u32, u32)| lowest <= highest && highest < 32;
        self.runs.len() < 32 && self.runs.iter().all(is_in_word) && (1..32).contains(&self.width())
    }
}

impl Declared {
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json::entry(VERSION, self)
    }

    pub fn parse_all(section: &[u8]) -> Result<Vec<Self>, Error> {
        let all: Vec<Self> = crate::json::entries(INSTRUCTIONS_SECTION, VERSION, section)?;
        all.iter().all(Self::is_sound).then_some(all).ok_or(Error::Damaged(INSTRUCTIONS_SECTION))
    }

    fn is_sound(&self) -> bool {
        self.operands.iter().all(|operand| match operand {
            Operand::Register(_) => true,
            Operand::Immediate(field) | Operand::Address(field) => field.is_sound(),
        })
    }

    /// Which of its operands is `rs1`, with or without an offset.
    pub fn base(&self) -> Option<usize> {
        self.operands.iter().position(|operand| {
            matches!(operand, Operand::Address(_) | Operand::Register(RegisterField::Rs1))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = concat!(
        r#"1 {"name":"sladdi","mask":28799,"bits":11,"has_result":false,"operands":["#,
        r#"{"address":{"runs":[[31,25],[11,7]],"is_signed":true}},"#,
        r#"{"immediate":{"runs":[[24,20]],"is_signed":true}}],"#,
        r#""memory":{"at":{"bytes":2,"loads":true,"stores":true}},"has_state":false}"#,
        "\0"
    );

    #[test]
    fn version_1_keeps_its_meaning() {
        let all = Declared::parse_all(VERSION_1.as_bytes()).unwrap();
        assert_eq!(all[0].memory, Memory::At(Access { bytes: 2, loads: true, stores: true }));
        let Operand::Address(offset) = &all[0].operands[0] else { panic!("no address") };
        // As llvm-mc encodes `.insn s 0xb, 0, x31, -6(a2)`.
        assert_eq!(offset.read(0xfff6_0d0b), -6);
        assert_eq!((offset.write(-6), offset.write(2048)), (Some(0xfe00_0d00), None));
        assert_eq!(Declared::parse_all(&all[0].to_bytes()), Ok(all));
    }

    #[test]
    fn damage_and_later_versions_are_named() {
        let parse = |text: &str| Declared::parse_all(text.as_bytes());
        let damaged = Err(Error::Damaged(INSTRUCTIONS_SECTION));
        assert_eq!(parse(&VERSION_1[..90]), damaged);
        assert_eq!(parse(&VERSION_1.replace("[24,20]", "[20,99]")), damaged);
        assert_eq!(parse("2 {}"), Err(Error::Version(INSTRUCTIONS_SECTION, 2)));
    }
}
