//! RISC-V as the weaver's target. `gp` holds D.

use crate::{Format, Instruction, Isa, Op, Register, Xlen};
use memloom_records::{Claim, Layout, symbols};
use memloom_weaver::{
    self as weaver, Code, Immediate, Label, RegisterSet, Target, Treatment, Window,
};
use serde::{Deserialize, Serialize};

/// An instruction whose immediate may still be a label or a symbol.
pub type Symbolic = weaver::Instruction<Op>;

const MSTATUS: i32 = 0x300;
const INTERRUPT_ENABLE: u8 = 8;
const ZERO: weaver::Register = x(0);
const GP: weaver::Register = x(3);
/// The weaver's number for `f0`.
const FIRST_FLOAT: u8 = 32;

const fn x(number: u8) -> weaver::Register {
    weaver::Register::new(number).expect("RISC-V has 32 registers of each kind")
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
        let (format, floats) = (self.op.format(), self.op.float_operands());
        let operands = [
            (format.has_rd(), self.rd),
            (format.has_rs1(), self.rs1),
            (format.has_rs2(), self.rs2),
        ];
        let [result, first, second] = std::array::from_fn(|index| {
            let (is_present, register) = operands[index];
            is_present.then(|| x(register.number() + if floats[index] { FIRST_FLOAT } else { 0 }))
        });
        Symbolic { op: self.op, result, sources: [first, second], immediate }
    }
}

/// With an immediate of zero, unless it is a number.
impl From<Symbolic> for Instruction {
    fn from(symbolic: Symbolic) -> Self {
        let [rd, rs1, rs2] = [symbolic.result, symbolic.sources[0], symbolic.sources[1]]
            .map(|register| register.map_or(Register::ZERO, Register::from));
        let imm = if let Immediate::Number(number) = symbolic.immediate { number } else { 0 };
        Self::new(symbolic.op, rd, rs1, rs2, imm)
    }
}

/// The runtime routine that [`Immediate::Perform`] calls with this link register.
pub fn perform_routine(link: Register) -> String {
    format!("{}{}", symbols::PERFORM_PREFIX, link.number())
}

/// The symbol of the routine that [`Immediate::Routine`] numbers.
pub fn shared_routine(number: u32) -> String {
    let access = Instruction::from_word(number, Xlen::Rv64).expect("the number is an instruction");
    let data = if access.op.format() == Format::Store { access.rs2 } else { access.rd };
    format!("{}{}_{}", symbols::SHARED_PREFIX, access.op.mnemonic(), data.number())
}

pub fn make(
    op: Op,
    rd: Option<weaver::Register>,
    sources: &[weaver::Register],
    immediate: Immediate,
) -> Symbolic {
    let sources = [sources.first().copied(), sources.get(1).copied()];
    Symbolic { op, result: rd, sources, immediate }
}

fn compute(op: Op, rd: weaver::Register, sources: &[weaver::Register], number: i32) -> Symbolic {
    make(op, Some(rd), sources, Immediate::Number(number))
}

fn branch_if_gp_is_zero(to: Label) -> Symbolic {
    make(Op::Beq, None, &[GP, ZERO], Immediate::Label(to))
}

/// Relative to the pc, since on RV64 `lui` cannot reach the upper half of the first 4 GiB.
pub fn load_address(code: &mut Code<Op>, to: weaver::Register, symbol: &'static str, plus: i32) {
    let upper = code.label_here();
    code.push(make(Op::Auipc, Some(to), &[], Immediate::RelativeHigh(symbol, plus)));
    code.push(make(Op::Addi, Some(to), &[to], Immediate::RelativeLow(upper)));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RiscV {
    pub isa: Isa,
    pub layout: Layout,
}

impl RiscV {
    /// Puts D in `gp`.
    pub fn load_distance() -> Symbolic {
        make(Op::Lui, Some(GP), &[], Immediate::High(symbols::DISTANCE))
    }

    /// What to record about an access, if it was encoded.
    pub fn claim(&self, treatment: &Treatment<Op>) -> Option<Claim> {
        let &Treatment::Encoded { instruction, range_checked, optional_check, indivisible } =
            treatment
        else {
            return None;
        };
        let mut instruction = Instruction::from(instruction);
        if matches!(instruction.op.format(), Format::Indexed | Format::Store) {
            instruction.imm = 0;
        }
        let instruction = instruction.to_word(self.isa.xlen)?;
        Some(Claim::Encoded { instruction, range_checked, indivisible, optional_check })
    }

    /// The load and the store of a whole register.
    pub fn word_ops(&self) -> [Op; 2] {
        match self.isa.xlen {
            Xlen::Rv32 => [Op::Lw, Op::Sw],
            Xlen::Rv64 => [Op::Ld, Op::Sd],
        }
    }

    /// `gp` is the one register whose value is known, so it is the first to be free. It receives
    /// the interrupt state and must then become an address, which only a branch can bridge.
    /// Interrupts stay masked until the registers are back, so one spill area is enough.
    pub fn borrow_at(&self, code: &mut Code<Op>, offset: i32, registers: &[weaver::Register]) {
        let (were_masked, noted) = (code.label(), code.label());
        code.push(Self::mask_interrupts(GP));
        code.push(compute(Op::Andi, GP, &[GP], INTERRUPT_ENABLE.into()));
        code.push(branch_if_gp_is_zero(were_masked));
        load_address(code, GP, symbols::SPILL, offset);
        code.push(self.spill(GP, 0));
        code.push(Self::jump(noted));
        code.bind(were_masked);
        load_address(code, GP, symbols::SPILL, offset);
        code.push(self.spill(ZERO, 0));
        code.bind(noted);
        for (&register, slot) in registers.iter().zip(1..) {
            code.push(self.spill(register, slot));
        }
        code.push(Self::load_distance());
    }

    pub fn give_back_at(&self, code: &mut Code<Op>, offset: i32, registers: &[weaver::Register]) {
        let were_masked = code.label();
        load_address(code, GP, symbols::SPILL, offset);
        for (&register, slot) in registers.iter().zip(1..) {
            code.push(self.reload(register, slot));
        }
        code.push(self.reload(GP, 0));
        code.push(branch_if_gp_is_zero(were_masked));
        code.push(Self::load_distance());
        code.push(compute(Op::Csrrsi, ZERO, &[x(INTERRUPT_ENABLE)], MSTATUS));
        code.bind(were_masked);
        code.push(Self::load_distance());
    }

    fn spill_offset(&self, slot: usize) -> i32 {
        slot as i32 * i32::from(self.isa.xlen.bytes())
    }

    fn spill(&self, register: weaver::Register, slot: usize) -> Symbolic {
        make(self.word_ops()[1], None, &[GP, register], Immediate::Number(self.spill_offset(slot)))
    }

    fn reload(&self, register: weaver::Register, slot: usize) -> Symbolic {
        compute(self.word_ops()[0], register, &[GP], self.spill_offset(slot))
    }
}

impl Target for RiscV {
    type Op = Op;

    const BRANCH_REACH: u32 = 1 << 12;
    const SHORT_JUMP_REACH: u32 = 1 << 11;
    const JUMP_REACH: u32 = 1 << 20;

    #[rustfmt::skip]
    fn temporaries(&self) -> &[weaver::Register] {
        const ALL: &[weaver::Register] = &[
            x(15), x(14), x(13), x(12), x(11), x(10), x(9), x(8),
            x(18), x(19), x(20), x(21), x(22), x(23), x(24), x(25), x(26), x(27), x(1),
            x(16), x(17), x(5), x(6), x(7), x(28), x(29), x(30), x(31),
        ];
        const EMBEDDED: &[weaver::Register] =
            &[x(15), x(14), x(13), x(12), x(11), x(10), x(9), x(8), x(1), x(5), x(6), x(7)];
        if self.isa.is_embedded { EMBEDDED } else { ALL }
    }

    /// `t0` is the link that return predictors know besides `ra`. Both compilers take the others late.
    fn routine_registers(&self) -> &[weaver::Register] {
        const ALL: &[weaver::Register] = &[x(5), x(6), x(31), x(30), x(29), x(28)];
        const EMBEDDED: &[weaver::Register] = &[x(5), x(6), x(7)];
        if self.isa.is_embedded { EMBEDDED } else { ALL }
    }

    fn bytes(instruction: &Symbolic) -> u32 {
        let may_double = instruction.op.format() == Format::Branch
            || instruction.op == Op::Jal && !matches!(instruction.immediate, Immediate::Label(_));
        if may_double { 8 } else { 4 }
    }

    fn offset_fits(offset: i32) -> bool {
        (-2048..2048).contains(&offset)
    }

    fn stride(&self) -> i32 {
        match self.layout {
            Layout::Split => 1,
            Layout::Interleaved => 2,
        }
    }

    fn add(to: weaver::Register, from: weaver::Register, plus: Immediate) -> Symbolic {
        make(Op::Addi, Some(to), &[from], plus)
    }

    fn jump(to: Label) -> Symbolic {
        make(Op::Jal, Some(ZERO), &[], Immediate::Label(to))
    }

    fn perform(link: weaver::Register) -> Symbolic {
        make(Op::Jal, Some(link), &[], Immediate::Perform)
    }

    fn call_routine(&self, access: &Symbolic) -> Option<Symbolic> {
        let (registers, data) = (self.routine_registers(), access.result.or(access.sources[1])?);
        let has_routine = data.number() >= FIRST_FLOAT
            || data == ZERO && access.result.is_none()
            || self.temporaries().contains(&data) && !registers.contains(&data);
        let sources = [Some(registers[1]), access.sources[1]];
        let own = Symbolic { sources, immediate: Immediate::Number(0), ..*access };
        let number = Instruction::from(own).to_word(self.isa.xlen).filter(|_| has_routine)?;
        Some(make(Op::Jal, Some(registers[0]), &[], Immediate::Routine(number)))
    }

    fn mask_interrupts(state: weaver::Register) -> Symbolic {
        compute(Op::Csrrci, state, &[x(INTERRUPT_ENABLE)], MSTATUS)
    }

    /// Every other bit that `state` has is still set, so this changes only the enable bit.
    fn restore_interrupts(state: weaver::Register) -> Symbolic {
        compute(Op::Csrrs, ZERO, &[state], MSTATUS)
    }

    fn second_address(
        &self,
        code: &mut Code<Op>,
        second: weaver::Register,
        first: weaver::Register,
    ) {
        match (self.layout, self.isa.xlen) {
            (Layout::Split, _) => code.push(compute(Op::Add, second, &[first, GP], 0)),
            (Layout::Interleaved, Xlen::Rv32) => code.push(compute(Op::Slli, second, &[first], 1)),
            (Layout::Interleaved, Xlen::Rv64) => {
                code.push(compute(Op::Slli, second, &[first], 33));
                code.push(compute(Op::Srli, second, &[second], 32));
            }
        }
    }

    fn first_address(
        &self,
        code: &mut Code<Op>,
        first: weaver::Register,
        second: weaver::Register,
        scratch: weaver::Register,
    ) {
        match self.layout {
            Layout::Split => code.push(compute(Op::Sub, first, &[second, GP], 0)),
            // Doubling lost bit 31, which every logical address has.
            Layout::Interleaved => {
                code.push(compute(Op::Srli, first, &[second], 1));
                code.push(compute(Op::Addi, scratch, &[ZERO], 1));
                code.push(compute(Op::Slli, scratch, &[scratch], 31));
                code.push(compute(Op::Add, first, &[first, scratch], 0));
            }
        }
    }

    fn data_address(&self, code: &mut Code<Op>, to: weaver::Register, offset: i32) {
        load_address(code, to, symbols::RUNTIME_DATA, offset);
    }

    fn range_check(
        &self,
        code: &mut Code<Op>,
        window: Window,
        (base, offset): (weaver::Register, Immediate),
        scratch: weaver::Register,
        to: Label,
    ) {
        let (start, branch) = match window {
            Window::Ram => (symbols::PROTECTED_START, Op::Bgeu),
            Window::Constants => (symbols::CONSTANTS_START, Op::Bltu),
        };
        let number = if let Immediate::Number(number) = offset { Some(number) } else { None };
        load_address(code, scratch, start, -number.unwrap_or(0));
        code.push(compute(Op::Sub, scratch, &[base, scratch], 0));
        if number.is_none() {
            code.push(Self::add(scratch, scratch, offset));
        }
        code.push(make(branch, None, &[scratch, GP], Immediate::Label(to)));
    }

    fn borrow(&self, code: &mut Code<Op>, registers: &[weaver::Register]) {
        self.borrow_at(code, 0, registers);
    }

    fn give_back(&self, code: &mut Code<Op>, registers: &[weaver::Register]) {
        self.give_back_at(code, 0, registers);
    }
}
