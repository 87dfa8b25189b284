use crate::{Format, Op, Register, compressed};

/// The three uncompressed instructions that ask the debugger or emulator for a service.
pub const SEMIHOSTING_CALL: [u32; 3] = [0x01f0_1013, 0x0010_0073, 0x4070_5013];

/// An instruction with its operands. Those that its [`Format`] lacks are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: Op,
    pub rd: Register,
    pub rs1: Register,
    pub rs2: Register,
    pub imm: i32,
}

/// Where an immediate's bits lie in an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Scatter {
    /// Runs of `(lowest bit in the instruction, lowest bit in the value, length)`.
    pub runs: &'static [(u32, u32, u32)],
    pub signed: bool,
}

impl Scatter {
    pub(crate) fn gather(self, word: u32) -> i32 {
        let (mut value, mut width) = (0, 1);
        for &(from, to, length) in self.runs {
            value |= (word >> from & ((1 << length) - 1)) << to;
            width = width.max(to + length);
        }
        if self.signed { (value << (32 - width)) as i32 >> (32 - width) } else { value as i32 }
    }

    fn spread(self, value: i32) -> Option<u32> {
        let word = self.runs.iter().fold(0, |word, &(to, from, length)| {
            word | (value as u32 >> from & ((1 << length) - 1)) << to
        });
        (self.gather(word) == value).then_some(word)
    }
}

fn immediate(format: Format) -> Scatter {
    let (runs, signed): (&[_], _) = match format {
        Format::Immediate | Format::Indexed => (&[(20, 0, 12)], true),
        Format::Shift => (&[(20, 0, 5)], false),
        Format::Store => (&[(7, 0, 5), (25, 5, 7)], true),
        Format::Branch => (&[(8, 1, 4), (25, 5, 6), (7, 11, 1), (31, 12, 1)], true),
        Format::Upper => (&[(12, 12, 20)], true),
        Format::Jump => (&[(21, 1, 10), (20, 11, 1), (12, 12, 8), (31, 20, 1)], true),
        Format::Atomic | Format::Reserve => (&[(25, 0, 2)], false),
        Format::Csr | Format::CsrImmediate | Format::Fence => (&[(20, 0, 12)], false),
        Format::Registers | Format::Bare => (&[], false),
    };
    Scatter { runs, signed }
}

/// The instruction that starts `bytes`, and its length: 2 or 4.
pub fn decode(bytes: &[u8]) -> Option<(Instruction, u32)> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?);
    if half & 3 != 3 {
        return Some((compressed::expand(half)?, 2));
    }
    Some((Instruction::from_word(u32::from_le_bytes(*bytes.first_chunk()?))?, 4))
}

impl Instruction {
    pub const fn new(op: Op, rd: Register, rs1: Register, rs2: Register, imm: i32) -> Self {
        Self { op, rd, rs1, rs2, imm }
    }

    pub fn from_word(word: u32) -> Option<Self> {
        let op = Op::matching(word)?;
        let format = op.format();
        let field =
            |present: bool, at: u32| Register::from_field(u32::from(present) * (word >> at));
        Some(Self {
            op,
            rd: field(format.has_rd(), 7),
            rs1: field(format.has_rs1(), 15),
            rs2: field(format.has_rs2(), 20),
            imm: immediate(format).gather(word),
        })
    }

    /// The uncompressed encoding, unless the immediate does not fit.
    pub fn to_word(self) -> Option<u32> {
        let format = self.op.format();
        let field = |present: bool, register: Register, at: u32| {
            (u32::from(present) * u32::from(register.number())) << at
        };
        Some(
            self.op.bits()
                | field(format.has_rd(), self.rd, 7)
                | field(format.has_rs1(), self.rs1, 15)
                | field(format.has_rs2(), self.rs2, 20)
                | immediate(format).spread(self.imm)?,
        )
    }

    /// The register that the instruction changes; never `zero`.
    pub fn writes(self) -> Option<Register> {
        (self.op.format().has_rd() && self.rd != Register::ZERO).then_some(self.rd)
    }

    /// The registers that the instruction names as inputs.
    pub fn reads(self) -> impl Iterator<Item = Register> {
        let format = self.op.format();
        let first = (format.has_rs1() && format != Format::CsrImmediate).then_some(self.rs1);
        first.into_iter().chain(format.has_rs2().then_some(self.rs2))
    }
}
