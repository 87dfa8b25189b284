//! The short way to hand a load to the runtime: a jump behind the call, which names the load.
//!
//! The jump never runs. The runtime reads the code at its target, and this is what it finds there.

use crate::access::is_load;
use crate::code::{Code, Control};
use memloom_riscv::{Format, Instruction, Op};

#[derive(Clone, Copy)]
pub(crate) struct Repeat {
    pub load: Instruction,
    /// If the load has overwritten its base: the one behind it, whose address less D stands in.
    pub second: Option<Instruction>,
    /// Where control goes on.
    pub resume: u32,
    /// Loads of one form take the same way through the runtime.
    pub form: (Op, [u32; 2], bool, Op),
}

impl Repeat {
    /// `None` unless all up to the check is straight code that the runtime reads as it is read here.
    pub fn of(code: &Code, target: u32) -> Option<Self> {
        let first = code.index_of(target)?;
        let integer_load = |index: usize| {
            let instruction = code.lines.get(index)?.instruction()?;
            (is_load(instruction.op) && !instruction.op.float_operands()[0]).then_some(instruction)
        };
        let (load, second) = (integer_load(first)?, integer_load(first + 1)?);
        let is_straight = |index: usize| {
            code.controls.get(index) == Some(&Control::Next)
                && code.lines[index].instruction().is_some()
                && code.is_fallen_into(index + 1)
        };
        let at = (first..code.lines.len() - 1).find(|&index| !is_straight(index))?;
        let (line, next) = (&code.lines[at], &code.lines[at + 1]);
        let check = line.instruction().filter(|it| it.op.format() == Format::Branch)?;
        let resume = match check.op {
            _ if line.length != 4 => return None,
            Op::Bne => line.end(),
            Op::Beq if code.controls[at] == Control::Branch(next.end()) => next.end(),
            _ => return None,
        };
        let second = (load.rd == load.rs1).then_some(second);
        let lengths = [first, first + 1].map(|index| code.lines[index].length);
        Some(Self { load, second, resume, form: (load.op, lengths, second.is_some(), check.op) })
    }
}
