//! A site and its out-of-line code, lifted out of the program.
//!
//! A shape has no addresses, and its registers are numbered in order of appearance. It holds all
//! that a trial depends on, so the many sites with one shape share one verdict.

use crate::access::{Operand, wrap};
use crate::code::{Arrival, Code, Control, NOP};
use crate::facts::{Facts, Relation};
use crate::flaw::Flaw;
use crate::memory_map::MemoryMap;
use memloom_riscv::{Format, Instruction, Memory, Op, Register};

/// The successor of a step from which control reaches the end of the site.
pub(crate) const END: u16 = u16::MAX;
/// Control that takes longer to come back has wandered off into the program.
pub(crate) const STEP_LIMIT: usize = 512;
/// Stands for any address of code that a call or jump leaves in a register.
const SOME_ADDRESS: u64 = 0x5a5a_5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Execute,
    /// The instruction's result is this, which in the program depends on where it lies.
    Set(u64),
    /// The instruction is a branch that skips one instruction, and this step is where it leads.
    Branch(u16),
    /// The runtime performs the instruction.
    Perform,
    /// The runtime repeats the instruction, a load. Its address may be that of the second cell.
    Repeat {
        is_second: bool,
    },
    /// A call to the fault handler.
    Fault,
}

impl Action {
    pub fn hands_over(self) -> bool {
        matches!(self, Self::Perform | Self::Repeat { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    pub instruction: Instruction,
    pub next: u16,
}

/// What a record says that a site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub instruction: Instruction,
    pub range_checked: bool,
    pub indivisible: bool,
}

/// How the value that `register` starts with follows from that of `anchor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Given {
    pub register: Register,
    pub anchor: Register,
    pub relation: Relation,
}

/// Which facts a shape is given. A site that is right with fewer is right with more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Knowledge {
    /// Only how the registers that it reads relate to its base, which can then be any address.
    RelativeToBase,
    Everything,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub access: Access,
    pub steps: Vec<Step>,
    pub givens: Vec<Given>,
    /// The shape names only registers below these numbers.
    pub register_count: u8,
    pub float_count: u8,
}

/// Writes a semihosting call like an atomic: an address in `a1`, and `a0` both in and out.
pub(crate) fn with_operands(instruction: Instruction) -> Instruction {
    match instruction.op {
        Op::Ebreak => Instruction::new(Op::Ebreak, Register::A0, Register::A1, Register::A0, 0),
        _ => instruction,
    }
}

/// What the line adds, if it is the `addi` that completes the address which an `auipc` began.
/// The two are then one step, so that sites which name one symbol have one shape.
fn low_part(code: &Code, index: usize) -> Option<i32> {
    let low = code.lines.get(index)?.instruction().filter(|low| low.op == Op::Addi)?;
    let high =
        code.lines[index.checked_sub(1)?].instruction().filter(|high| high.op == Op::Auipc)?;
    let is_only_way_in = code.arrivals[index] == Arrival::None && code.is_fallen_into(index);
    (is_only_way_in && (low.rd, low.rs1) == (high.rd, high.rd)).then_some(low.imm)
}

/// The steps that control can take from the line `first` until it reaches the address `end`.
/// Fills `lines` with the line of each, as far as it got.
pub(crate) fn trace(
    code: &Code,
    map: &MemoryMap,
    first: usize,
    end: u32,
    lines: &mut Vec<usize>,
) -> Result<Vec<Step>, Flaw> {
    let mut steps = Vec::with_capacity(8);
    lines.push(first);
    while let Some(&index) = lines.get(steps.len()) {
        let (line, control) = (&code.lines[index], code.controls[index]);
        let mut step_at = |address: u32| {
            if address == end {
                return Ok(END);
            }
            let target = code.index_of(address).filter(|_| lines.len() < STEP_LIMIT);
            let target = target.ok_or(Flaw::Leaves)?;
            let step = lines.iter().position(|&line| line == target).unwrap_or_else(|| {
                lines.push(target);
                lines.len() - 1
            });
            Ok(step as u16)
        };
        let mut instruction = line.instruction().ok_or(Flaw::Leaves)?;
        let set_to = |value| (Action::Set(value), Instruction { rd: instruction.rd, ..NOP });
        let (mut action, mut successor) = (Action::Execute, line.end());
        match control {
            _ if instruction.op.memory() == Some(Memory::Stack) => return Err(Flaw::Stray),
            Control::Next if code.is_performed(index) && index != first => {
                (action, instruction) = (Action::Perform, with_operands(instruction));
            }
            Control::Next if index != first && low_part(code, index).is_some() => instruction = NOP,
            Control::Next if instruction.op != Op::Auipc => {}
            Control::Next if code.completes_pair(index + 1) => {
                (action, instruction) = set_to(SOME_ADDRESS)
            }
            Control::Next => {
                let low = low_part(code, index + 1).filter(|_| line.end() != end).unwrap_or(0);
                let address = i64::from(line.address) + i64::from(instruction.imm) + i64::from(low);
                (action, instruction) = set_to(wrap(map.xlen, address as u64))
            }
            Control::Perform => (action, instruction) = set_to(SOME_ADDRESS),
            Control::Branch(target) => {
                (action, instruction.imm) = (Action::Branch(step_at(target)?), 8)
            }
            Control::Jump(resume) if let Some(repeat) = code.repeats.get(&index) => {
                let Instruction { rs1, imm, .. } = repeat.second.unwrap_or(repeat.load);
                action = Action::Repeat { is_second: repeat.second.is_some() };
                (instruction, successor) = (Instruction { rs1, imm, ..repeat.load }, resume);
            }
            Control::Call(target) | Control::Jump(target) if Some(target) == map.fault => {
                (action, instruction, successor) = (Action::Fault, NOP, end);
            }
            Control::Jump(target) => (instruction, successor) = (NOP, target),
            _ => return Err(Flaw::Leaves),
        }
        steps.push(Step { action, instruction, next: step_at(successor)? });
    }
    Ok(steps)
}

/// Gives registers new numbers as they appear. `zero` and `gp` keep theirs.
struct Renaming {
    new: [Option<Register>; 32],
    count: u8,
    /// The registers that have appeared, in order, and whether each was first an input.
    seen: Vec<(Register, bool)>,
    /// The floating-point registers that have appeared, in order.
    floats: Vec<Register>,
}

impl Renaming {
    fn new() -> Self {
        let mut new = [None; 32];
        new[Register::ZERO.index()] = Some(Register::ZERO);
        new[Register::GP.index()] = Some(Register::GP);
        Self { new, count: 1, seen: Vec::with_capacity(8), floats: Vec::new() }
    }

    fn register(&mut self, old: Register, is_input: bool) -> Register {
        *self.new[old.index()].get_or_insert_with(|| {
            self.count += 1 + u8::from(self.count == Register::GP.number());
            self.seen.push((old, is_input));
            Register::from_field(u32::from(self.count) - 1)
        })
    }

    fn float(&mut self, old: Register) -> Register {
        let position = self.floats.iter().position(|&float| float == old).unwrap_or_else(|| {
            self.floats.push(old);
            self.floats.len() - 1
        });
        Register::from_field(position as u32)
    }

    fn instruction(&mut self, instruction: &mut Instruction) {
        let is_float = instruction.op.float_operands();
        let mut rename = |register: &mut Register, is_float: bool, is_input: bool| {
            *register =
                if is_float { self.float(*register) } else { self.register(*register, is_input) };
        };
        if instruction.op.format() != Format::CsrImmediate {
            rename(&mut instruction.rs1, is_float[1], true);
        }
        rename(&mut instruction.rs2, is_float[2], true);
        rename(&mut instruction.rd, is_float[0], false);
    }
}

impl Shape {
    pub fn new(mut access: Access, steps: &[Step], facts: &Facts, knowledge: Knowledge) -> Self {
        let (base, [_, data]) =
            (access.instruction.rs1, Operand::result_and_data(access.instruction));
        let (mut renaming, mut steps) = (Renaming::new(), steps.to_vec());
        // The base comes first, so that it is the anchor of whatever is related to it.
        renaming.register(base, true);
        steps.iter_mut().for_each(|step| renaming.instruction(&mut step.instruction));
        renaming.instruction(&mut access.instruction);

        let renamed = |old: Register| renaming.new[old.index()].unwrap_or(old);
        let mut givens = Vec::new();
        for (position, &(register, is_input)) in renaming.seen.iter().enumerate() {
            let given = |anchor| {
                let relation = match anchor {
                    Register::ZERO => Relation::Plus(facts.constant(register)?),
                    _ => facts.relation(register, anchor)?,
                };
                Some(Given { register: renamed(register), anchor: renamed(anchor), relation })
            };
            givens.extend(match knowledge {
                Knowledge::Everything => given(Register::ZERO).or_else(|| {
                    renaming.seen[..position].iter().find_map(|&(anchor, _)| given(anchor))
                }),
                _ if is_input && register != base && Operand::Integer(register) != data => {
                    given(base)
                }
                _ => None,
            });
        }
        let (register_count, float_count) = (renaming.count, renaming.floats.len() as u8);
        Self { access, steps, givens, register_count, float_count }
    }
}
