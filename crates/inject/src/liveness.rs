//! Whether the golden run still uses what an encoded access has left in its temporary registers.
//!
//! After a repair those hold something else. That matters if the value can reach an address, a
//! branch or the host, as a second address that two accesses share does. It is trusted not to
//! matter if it is only stored, or lies unused for [`FAR`] instructions: the program has no value
//! there. The runtime's frame counts as 32 more registers, since each call takes all through it.
//!
//! The answers come from a window that moves forward.

use crate::experiment::ACCESS_LENGTH;
use crate::golden::Run;
use crate::{Golden, Program, Table};
use memloom_records::Claim;
use memloom_records::symbols::FRAME;
use memloom_riscv::{Format, Instruction, Op, Register, Xlen};
use memloom_sim::{RAM_START, Step, arithmetic};

/// The part of the window that is asked about, and the part that only looks ahead.
const NEAR: u64 = 1 << 15;
const FAR: u64 = 1 << 12;

fn set(registers: impl IntoIterator<Item = Register>) -> u32 {
    registers.into_iter().fold(0, |set, register| set | 1 << register.number()) & !1
}

/// The integer registers whose values a step reads, and those that it writes.
pub(crate) fn registers_of(step: &Step, xlen: Xlen) -> (u32, u32) {
    let add = |(read, written): (u32, u32), part: &Instruction| {
        (read | set(part.reads()) & !written, written | set(part.writes()))
    };
    let (read, written) = match step.instruction.expansion(xlen) {
        Some(parts) => parts.iter().fold((0, 0), add),
        // It may be a semihosting call.
        None if step.instruction.op == Op::Ebreak => (set([Register::A0, Register::A1]), 0),
        None => add((0, 0), &step.instruction),
    };
    (read, if step.traps { 0 } else { written })
}

/// The registers that the encoded access before `pc` has written by then, but for its result.
pub(crate) fn temporaries(program: &Program, pc: u32) -> Option<u32> {
    let site = program.site(pc.checked_sub(1)?)?;
    let Claim::Encoded { instruction, .. } = site.claim else { return None };
    let (mut at, mut written) = (site.start, 0);
    while at < pc {
        let (instruction, length) = program.instruction(at)?;
        (at, written) = (at + length, written | set(instruction.writes()));
    }
    Some(written & !set(Instruction::from_word(instruction, program.isa.xlen)?.writes()))
}

/// Sets of registers, with the slots of the frame in the upper half.
#[derive(Clone, Copy, Default)]
struct Effect {
    reads: u64,
    writes: u64,
    /// What matters only if what is written does.
    sources: u64,
}

impl Effect {
    fn of(step: &Step, xlen: Xlen) -> Self {
        let (reads, writes) = registers_of(step, xlen);
        let (reads, writes) = (reads.into(), writes.into());
        let Instruction { op, rs1, .. } = step.instruction;
        match arithmetic::compute::<8>(op, 0, 0, 0) {
            None if op.format() == Format::Store => {
                Self { reads: set([rs1]).into(), writes, sources: 0 }
            }
            Some(_) => Self { reads: 0, writes, sources: reads },
            None => Self { reads, writes, sources: 0 },
        }
    }
}

pub(crate) struct Liveness<'a> {
    golden: &'a Golden<'a>,
    run: Option<Run<'a>>,
    /// By halfword of the code.
    known: Table<Option<Effect>>,
    start: u64,
    effects: Vec<Effect>,
    live: Vec<u32>,
}

impl<'a> Liveness<'a> {
    pub fn new(golden: &'a Golden<'a>) -> Self {
        let (known, effects, live) = Default::default();
        Self { golden, run: None, known, start: 0, effects, live }
    }

    /// The registers that matter before the instruction at `time`. No later question will be about
    /// a time before `now`.
    #[inline]
    pub fn at(&mut self, now: u64, time: u64) -> u32 {
        if self.live.is_empty() || now / NEAR != self.start / NEAR {
            self.move_to(now);
        }
        self.live.get(time.wrapping_sub(self.start) as usize).copied().unwrap_or(u32::MAX)
    }

    #[cold]
    fn move_to(&mut self, now: u64) {
        // Windows lie in the same places for every thread, so each gets the same answers.
        let (golden, start) = (self.golden, (now / NEAR * NEAR).max(self.golden.times.start));
        let end = golden.times.end.min(start / NEAR * NEAR + NEAR + ACCESS_LENGTH + FAR);
        let mut run = self.run.take().unwrap_or_else(|| golden.new_run());
        self.effects.drain(..self.effects.len().min((start - self.start) as usize));
        self.start = start;
        run.leap(golden, start);
        while run.machine.time() < start {
            run.watch(start);
        }
        while run.machine.time() < end {
            run.watch(end);
            self.note(&run);
        }
        self.run = Some(run);

        let mut live = 0;
        self.live.resize(self.effects.len(), 0);
        for (before, effect) in self.live.iter_mut().zip(&self.effects).rev() {
            let sources = if live & effect.writes != 0 { effect.sources } else { 0 };
            live = live & !effect.writes | effect.reads | sources;
            *before = live as u32;
        }
    }

    fn note(&mut self, run: &Run) {
        let (program, log, first) = (self.golden.program, run.machine.log(), self.effects.len());
        let (xlen, is_constant) = (program.isa.xlen, !self.golden.has_variable_code);
        self.effects.extend(log.steps.iter().map(|step| {
            let effect = || Effect::of(step, xlen);
            match is_constant && !step.traps {
                true => *self.known.at((step.pc - RAM_START) / 2).get_or_insert_with(effect),
                false => effect(),
            }
        }));
        let (Some(frame), word) = (program.address(FRAME), u32::from(xlen.bytes())) else { return };
        for access in &log.accesses {
            if access.address >= frame + 32 * word || access.address + access.bytes <= frame {
                continue;
            }
            let Instruction { op, rs1, rs2, .. } = log.steps[access.step as usize].instruction;
            let effect = &mut self.effects[first + access.step as usize];
            let offset = access.address.wrapping_sub(frame);
            let is_move = matches!(op, Op::Lw | Op::Ld | Op::Sw | Op::Sd)
                && access.bytes == word
                && offset.is_multiple_of(word);
            let slot = || 1 << (32 + offset / word);
            match (is_move, access.is_store) {
                (true, true) => {
                    let (reads, sources) = (set([rs1]).into(), set([rs2]).into());
                    *effect = Effect { reads, writes: slot(), sources };
                }
                (true, false) => effect.sources = slot(),
                (false, true) => {}
                (false, false) => effect.reads |= u64::MAX << 32,
            }
        }
    }
}
