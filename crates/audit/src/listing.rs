use memloom_records::Origin;
use memloom_riscv::{Format, Instruction, Op};
use serde::Serialize;

/// Why a raw access is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exemption {
    Codec,
    PlainObject,
    RangeCheck,
    EmergencySpill,
}

impl Exemption {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Codec => "the codec's own",
            Self::PlainObject => "plain object or device",
            Self::RangeCheck => "plain memory, by range check",
            Self::EmergencySpill => "emergency spill",
        }
    }
}

/// The verdict on a memory instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Encoded,
    Exempt(Exemption),
    Missed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Instruction(Instruction),
    /// Bytes that control does not reach, marked as data by a symbol.
    Data,
    /// Code that is no instruction of the table, such as a custom one, or that the core lacks.
    Undecodable,
}

/// An instruction, or a run of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub address: u32,
    pub length: u32,
    pub content: Content,
    /// Memory instructions have one, and so do semihosting calls.
    pub class: Option<Class>,
    /// Every instruction of a site has one, whether it touches memory or not.
    pub origin: Option<Origin>,
}

impl Line {
    pub fn instruction(&self) -> Option<Instruction> {
        match self.content {
            Content::Instruction(instruction) => Some(instruction),
            Content::Data | Content::Undecodable => None,
        }
    }

    pub fn end(&self) -> u32 {
        self.address + self.length
    }

    /// Where a branch, a jump or a call leads, if it and the line before it say so.
    pub fn target(&self, previous: Option<&Line>) -> Option<u32> {
        let instruction = self.instruction()?;
        let from = |base: u32| base.wrapping_add_signed(instruction.imm);
        match instruction.op {
            Op::Jalr => {
                let upper = previous?.instruction().filter(|upper| upper.op == Op::Auipc)?;
                let base = previous?.address.wrapping_add_signed(upper.imm);
                (upper.writes() == Some(instruction.rs1)).then_some(from(base) & !1)
            }
            op if op == Op::Jal || op.format() == Format::Branch => Some(from(self.address)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub address: u32,
    /// Zero if the symbol does not say.
    pub size: u32,
    pub name: String,
}

/// Every executable section. Both lists are in order of address.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub lines: Vec<Line>,
    pub functions: Vec<Function>,
}

impl Listing {
    pub fn line_at(&self, address: u32) -> Option<&Line> {
        let before = &self.lines[..self.lines.partition_point(|line| line.address <= address)];
        before.last().filter(|line| address < line.end())
    }

    /// The last function that starts at or before `address`, if that is an address of code.
    pub fn function_at(&self, address: u32) -> Option<&Function> {
        self.line_at(address)?;
        self.functions[..self.functions.partition_point(|each| each.address <= address)].last()
    }
}
