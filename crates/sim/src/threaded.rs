//! The inner loop, as threaded code: each decoded instruction has a function that executes it and
//! then calls that of the next.
//!
//! The compiler turns those calls into jumps. Nothing depends on that but speed, since a chain is
//! no longer than a block. All the functions are instances of one, and get their meaning from
//! [`Hart::execute_common`], of which a constant operation leaves a few instructions.

use crate::Hart;
use crate::execute::Flow;
use crate::log::{Access, Log, Step};
use crate::ram::{Contents, Marks, QuickBus};
use memloom_riscv::{Instruction, Op, Register, Xlen};

/// Two numbers in one, because a call that returns a pair does not become a jump.
#[derive(Clone, Copy)]
pub(crate) struct Exit(u64);

impl Exit {
    fn new(unused: u32, pc: u32) -> Self {
        Self(u64::from(unused) << 32 | u64::from(pc))
    }

    /// How many links have not been run.
    pub fn unused(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn pc(self) -> u32 {
        self.0 as u32
    }
}

/// Runs all links but the last, unless one jumps or needs care.
type Function = fn(&mut Hart, &mut Contents, &Marks, &[Link], &mut Log) -> Exit;

#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub function: Function,
    pub step: Step,
}

/// In place of an operation: whichever the instruction has.
const ANY: usize = Op::ALL.len();

fn execute<const OP: usize, const WORD: u8, const LOGS: bool>(
    hart: &mut Hart,
    contents: &mut Contents,
    marks: &Marks,
    links: &[Link],
    log: &mut Log,
) -> Exit {
    let [Link { step, .. }, next, ..] = links else {
        std::hint::cold_path();
        return Exit::new(1, links.first().map_or(0, |last| last.step.pc));
    };
    let op = if OP == ANY { step.instruction.op } else { const { Op::ALL[OP % ANY] } };
    let instruction = Instruction { op, ..step.instruction };
    let mut bus = QuickBus::<LOGS> { contents, marks, avoids: step.avoids, access: None };
    let flow = match hart.execute_common::<WORD>(step.pc, &mut bus, instruction, next.step.pc) {
        Ok(Flow::Rare) if OP == ANY => rare::<WORD, LOGS>(hart, &mut bus, step),
        flow => flow.ok(),
    };
    let left = links.len() as u32;
    let Some(flow) = flow else { return Exit::new(left, step.pc) };
    if LOGS {
        if let Some(access) = bus.access {
            log.accesses.push(Access { step: log.end_of_chain - left, ..access });
        }
        if instruction.rd == Register::SP {
            log.stack_pointers.push((log.end_of_chain - left, hart.get(Register::SP)));
        }
    }
    match flow {
        Flow::Jump(target) => Exit::new(left - 1, target),
        _ => (next.function)(hart, contents, marks, &links[1..], log),
    }
}

/// None of those that jump comes here.
#[inline(always)]
fn rare<const WORD: u8, const LOGS: bool>(
    hart: &mut Hart,
    bus: &mut QuickBus<LOGS>,
    step: &Step,
) -> Option<Flow> {
    hart.execute_rare::<WORD>(step.pc, bus, step.instruction, 0).ok().map(|_| Flow::Next)
}

fn function<const WORD: u8>(instruction: Instruction, logs: bool) -> Function {
    macro_rules! among {
        ($logs:literal: $($op:ident)*) => {
            match instruction.op {
                $(Op::$op => execute::<{ Op::$op as usize }, WORD, $logs>,)*
                _ => execute::<ANY, WORD, $logs>,
            }
        };
    }
    if logs && (instruction.op.memory().is_some() || instruction.rd == Register::SP) {
        return among!(true: Lb Lh Lw Lbu Lhu Lwu Ld Sb Sh Sw Sd Addi);
    }
    among!(false:
        Lui Auipc Jal Jalr Beq Bne Blt Bge Bltu Bgeu Lb Lh Lw Lbu Lhu Lwu Ld Sb Sh Sw Sd
        Addi Slti Sltiu Xori Ori Andi Slli Srli Srai Add Sub Sll Slt Sltu Xor Srl Sra Or And
        Addiw Slliw Srliw Sraiw Addw Subw Sllw Srlw Mul Mulh Mulhu Mulw
        Sh1add Sh2add Sh3add AddUw Andn Rori Roriw ZextH)
}

impl Link {
    pub fn new(step: Step, xlen: Xlen, logs: bool) -> Self {
        let function = match xlen {
            Xlen::Rv32 => function::<4>(step.instruction, logs),
            Xlen::Rv64 => function::<8>(step.instruction, logs),
        };
        Self { function, step }
    }
}
