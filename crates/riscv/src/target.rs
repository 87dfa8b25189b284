//! RISC-V as the weaver's target. `gp` holds D.

use crate::{Format, Instruction, Op, Register};
use memloom_records::{Claim, symbols};
use memloom_weaver::{self as weaver, Code, Immediate, Label, RegisterSet, Target};

/// An instruction whose immediate may still be a label or a symbol.
pub type Symbolic = weaver::Instruction<Op>;

const MSTATUS: i32 = 0x300;
const INTERRUPT_ENABLE: u8 = 8;
const ZERO: weaver::Register = x(0);
const GP: weaver::Register = x(3);

const fn x(number: u8) -> weaver::Register {
    weaver::Register::new(number).expect("RISC-V has 32 registers")
}

impl From<Register> for weaver::Register {
    fn from(register: Register) -> Self {
        x(register.number())
    }
}

impl From<weaver::Register> for Register {
    fn from(register: weaver::Register) -> Self {
        Self::from_field(register.number().into())
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        x(register.number()).into()
    }
}

impl Instruction {
    pub fn symbolic(self, immediate: Immediate) -> Symbolic {
        let format = self.op.format();
        Symbolic {
            op: self.op,
            result: format.has_rd().then_some(self.rd.into()),
            sources: [
                format.has_rs1().then_some(self.rs1.into()),
                format.has_rs2().then_some(self.rs2.into()),
            ],
            immediate,
        }
    }
}

/// With an immediate of zero, unless it is a number.
impl From<Symbolic> for Instruction {
    fn from(symbolic: Symbolic) -> Self {
        let [rd, rs1, rs2] = [symbolic.result, symbolic.sources[0], symbolic.sources[1]]
            .map(|register| register.map_or(Register::ZERO, Register::from));
        let imm = if let Immediate::Number(number) = symbolic.immediate { number } else { 0 };
        Self { op: symbolic.op, rd, rs1, rs2, imm }
    }
}

/// What to record about an access that was woven.
pub fn encoded_claim(access: Symbolic, range_checked: bool, indivisible: bool) -> Claim {
    let mut instruction = Instruction::from(access);
    if matches!(access.op.format(), Format::Indexed | Format::Store) {
        instruction.imm = 0;
    }
    let instruction = instruction.to_word().unwrap_or_default();
    Claim::Encoded { instruction, range_checked, indivisible }
}

/// The runtime routine that [`Immediate::Perform`] calls with this link register.
pub fn perform_routine(link: Register) -> String {
    format!("{}{}", symbols::PERFORM_PREFIX, link.number())
}

/// Puts D in `gp`.
pub fn load_distance() -> Symbolic {
    upper(GP, symbols::DISTANCE)
}

fn make(
    op: Op,
    rd: Option<weaver::Register>,
    sources: &[weaver::Register],
    immediate: Immediate,
) -> Symbolic {
    let sources = [sources.first().copied(), sources.get(1).copied()];
    Symbolic { op, result: rd, sources, immediate }
}

fn upper(rd: weaver::Register, symbol: &'static str) -> Symbolic {
    make(Op::Lui, Some(rd), &[], Immediate::High(symbol, 0))
}

fn status(op: Op, rd: weaver::Register, operand: weaver::Register) -> Symbolic {
    make(op, Some(rd), &[operand], Immediate::Number(MSTATUS))
}

fn branch_if_gp_is_zero(to: Label) -> Symbolic {
    make(Op::Beq, None, &[GP, ZERO], Immediate::Label(to))
}

fn spill_slot(index: usize) -> Immediate {
    Immediate::Low(symbols::SPILL, 4 * index as i32)
}

pub struct Rv32;

impl Target for Rv32 {
    type Op = Op;

    #[rustfmt::skip]
    const TEMPORARIES: &[weaver::Register] = &[
        x(15), x(14), x(13), x(12), x(11), x(10), x(9), x(8),
        x(18), x(19), x(20), x(21), x(22), x(23), x(24), x(25), x(26), x(27), x(1),
        x(16), x(17), x(5), x(6), x(7), x(28), x(29), x(30), x(31),
    ];
    const BRANCH_REACH: u32 = 1 << 12;
    const JUMP_REACH: u32 = 1 << 20;

    fn bytes(instruction: &Symbolic) -> u32 {
        let may_double = instruction.op.format() == Format::Branch
            || instruction.immediate == Immediate::Perform;
        if may_double { 8 } else { 4 }
    }

    fn offset_fits(offset: i32) -> bool {
        (-2048..2048).contains(&offset)
    }

    fn add(to: weaver::Register, from: weaver::Register, plus: Immediate) -> Symbolic {
        make(Op::Addi, Some(to), &[from], plus)
    }

    fn second_address(second: weaver::Register, first: weaver::Register) -> Symbolic {
        make(Op::Add, Some(second), &[first, GP], Immediate::Number(0))
    }

    fn first_address(first: weaver::Register, second: weaver::Register) -> Symbolic {
        make(Op::Sub, Some(first), &[second, GP], Immediate::Number(0))
    }

    fn jump(to: Label) -> Symbolic {
        make(Op::Jal, Some(ZERO), &[], Immediate::Label(to))
    }

    fn perform(link: weaver::Register) -> Symbolic {
        make(Op::Jal, Some(link), &[], Immediate::Perform)
    }

    fn range_check(
        code: &mut Code<Op>,
        (base, offset): (weaver::Register, Immediate),
        scratch: weaver::Register,
        plain: Label,
    ) {
        code.push(upper(scratch, symbols::PROTECTED_START_NEGATED));
        code.push(make(Op::Add, Some(scratch), &[scratch, base], Immediate::Number(0)));
        if offset != Immediate::Number(0) {
            code.push(Self::add(scratch, scratch, offset));
        }
        code.push(make(Op::Bgeu, None, &[scratch, GP], Immediate::Label(plain)));
    }

    fn mask_interrupts(state: weaver::Register) -> Symbolic {
        status(Op::Csrrci, state, x(INTERRUPT_ENABLE))
    }

    /// Every other bit that `state` has is still set, so this changes only the enable bit.
    fn restore_interrupts(state: weaver::Register) -> Symbolic {
        status(Op::Csrrs, ZERO, state)
    }

    /// `gp` is the one register whose value is known, so it is the first to be free. It receives
    /// the interrupt state and must then become an address, which only a branch can bridge.
    /// Interrupts stay masked until the registers are back, so one spill area is enough.
    fn borrow(code: &mut Code<Op>, registers: &[weaver::Register]) {
        let (were_masked, noted) = (code.label(), code.label());
        code.push(Self::mask_interrupts(GP));
        code.push(make(Op::Andi, Some(GP), &[GP], Immediate::Number(INTERRUPT_ENABLE.into())));
        code.push(branch_if_gp_is_zero(were_masked));
        code.push(upper(GP, symbols::SPILL));
        code.push(make(Op::Sw, None, &[GP, GP], spill_slot(0)));
        code.push(Self::jump(noted));
        code.bind(were_masked);
        code.push(upper(GP, symbols::SPILL));
        code.push(make(Op::Sw, None, &[GP, ZERO], spill_slot(0)));
        code.bind(noted);
        for (index, &register) in registers.iter().enumerate() {
            code.push(make(Op::Sw, None, &[GP, register], spill_slot(index + 1)));
        }
        code.push(load_distance());
    }

    fn give_back(code: &mut Code<Op>, registers: &[weaver::Register]) {
        let were_masked = code.label();
        code.push(upper(GP, symbols::SPILL));
        for (index, &register) in registers.iter().enumerate() {
            code.push(make(Op::Lw, Some(register), &[GP], spill_slot(index + 1)));
        }
        code.push(make(Op::Lw, Some(GP), &[GP], spill_slot(0)));
        code.push(branch_if_gp_is_zero(were_masked));
        code.push(load_distance());
        code.push(status(Op::Csrrsi, ZERO, x(INTERRUPT_ENABLE)));
        code.bind(were_masked);
        code.push(load_distance());
    }
}
