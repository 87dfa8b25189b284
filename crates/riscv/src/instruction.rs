use crate::{Format, Isa, Op, Register, Xlen, compressed};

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
        Format::Shift => (&[(20, 0, 6)], false),
        Format::Store => (&[(7, 0, 5), (25, 5, 7)], true),
        Format::Branch => (&[(8, 1, 4), (25, 5, 6), (7, 11, 1), (31, 12, 1)], true),
        Format::Upper => (&[(12, 12, 20)], true),
        Format::Jump => (&[(21, 1, 10), (20, 11, 1), (12, 12, 8), (31, 20, 1)], true),
        Format::Atomic | Format::Reserve => (&[(25, 0, 2)], false),
        Format::Csr | Format::CsrImmediate | Format::Fence => (&[(20, 0, 12)], false),
        Format::Rounded | Format::RoundedUnary => (&[(12, 0, 3)], false),
        Format::Fused => (&[(12, 0, 3), (27, 3, 5)], false),
        Format::Registers | Format::Unary | Format::Stack | Format::Pair | Format::Bare => {
            (&[], false)
        }
    };
    Scatter { runs, signed }
}

/// The instruction that starts `bytes`, and its length: 2 or 4. One that names a register which
/// `isa` lacks does not decode.
pub fn decode(bytes: &[u8], isa: Isa) -> Option<(Instruction, u32)> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?);
    let (instruction, length) = if half & 3 != 3 {
        (compressed::expand(half, isa)?, 2)
    } else {
        (Instruction::from_word(u32::from_le_bytes(*bytes.first_chunk()?), isa.xlen)?, 4)
    };
    let mut registers = instruction.reads().chain(instruction.writes());
    let has_last_saved = instruction.op.format() != Format::Stack || isa.has(instruction.rs2);
    (registers.all(|register| isa.has(register)) && has_last_saved).then_some((instruction, length))
}

impl Instruction {
    pub const fn new(op: Op, rd: Register, rs1: Register, rs2: Register, imm: i32) -> Self {
        Self { op, rd, rs1, rs2, imm }
    }

    pub fn from_word(word: u32, xlen: Xlen) -> Option<Self> {
        let op = Op::matching(word, xlen)?;
        let format = op.format();
        let field =
            |present: bool, at: u32| Register::from_field(u32::from(present) * (word >> at));
        let instruction = Self {
            op,
            rd: field(format.has_rd(), 7),
            rs1: field(format.has_rs1(), 15),
            rs2: field(format.has_rs2(), 20),
            imm: immediate(format).gather(word),
        };
        instruction.has_word(xlen).then_some(instruction)
    }

    /// The uncompressed encoding, unless there is none or the immediate does not fit.
    pub fn to_word(self, xlen: Xlen) -> Option<u32> {
        let format = self.op.format();
        let field = |present: bool, register: Register, at: u32| {
            (u32::from(present) * u32::from(register.number())) << at
        };
        self.has_word(xlen).then_some(
            self.op.bits(xlen)?
                | field(format.has_rd(), self.rd, 7)
                | field(format.has_rs1(), self.rs1, 15)
                | field(format.has_rs2(), self.rs2, 20)
                | immediate(format).spread(self.imm)?,
        )
    }

    /// Rules out what the fields could hold but the specification reserves.
    fn has_word(self, xlen: Xlen) -> bool {
        match (self.op, self.op.format()) {
            (Op::Slliw | Op::Srliw | Op::Sraiw | Op::Roriw, _) => self.imm < 32,
            (_, Format::Shift) => self.imm < 8 * i32::from(xlen.bytes()),
            (_, Format::Rounded | Format::RoundedUnary | Format::Fused) => {
                !matches!(self.rounding_mode(), 5 | 6)
            }
            (_, Format::Stack | Format::Pair) => false,
            _ => true,
        }
    }

    /// The field of that name, in the formats that have it. 7 stands for the mode in `fcsr`.
    pub const fn rounding_mode(self) -> u8 {
        (self.imm & 7) as u8
    }

    /// The addend of a fused multiplication and addition.
    pub const fn rs3(self) -> Register {
        Register::from_field(self.imm as u32 >> 3)
    }

    /// The integer register that the instruction changes; never `zero`. An instruction of Zcmp
    /// can change several, so ask its [expansion](Self::expansion).
    pub fn writes(self) -> Option<Register> {
        let is_integer = self.op.format().has_rd() && !self.op.float_operands()[0];
        (is_integer && self.rd != Register::ZERO).then_some(self.rd)
    }

    /// The integer registers that the instruction names as inputs. For an instruction of Zcmp,
    /// ask its [expansion](Self::expansion).
    pub fn reads(self) -> impl Iterator<Item = Register> {
        let format = self.op.format();
        let [_, first_is_float, second_is_float] = self.op.float_operands();
        let has_first = format.has_rs1() && format != Format::CsrImmediate && !first_is_float;
        let has_second = format.has_rs2() && !second_is_float;
        has_first.then_some(self.rs1).into_iter().chain(has_second.then_some(self.rs2))
    }
}
