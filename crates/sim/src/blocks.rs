//! Decoded code.
//!
//! A block runs on past conditional branches, so that the checks of woven code do not end it. The
//! inner loop does only what needs no more than the hart and a move to or from RAM. It stops before
//! anything else, with nothing changed, and the machine then takes that one step with care.

use crate::log::{Log, Step};
use crate::ram::{self, QuickBus, Ram};
use crate::threaded::Link;
use crate::{Border, Hart, csr};
use memloom_riscv::{Format, Instruction, Isa, Memory, Op, decode};
use rustc_hash::FxHashMap;
use std::ops::Range;

const LONGEST_BLOCK: usize = 64;
/// Bounds the memory that a program can make the simulator take, to about 100 MiB.
const MOST_LINKS: usize = 4 << 20;
const RECENT_BLOCKS: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Block {
    pc: u32,
    /// Where its links lie. The last is not run: it has what follows the block, or what needs care.
    start: u32,
    end: u32,
}

/// No pc that leads to the slot of this block is its own.
fn vacant(slot: usize) -> Block {
    Block { pc: !(2 * slot as u32), start: 0, end: 0 }
}

pub(crate) enum Halt {
    TimeIsUp,
    Refused,
    /// The instruction has been allowed.
    NeedsCare,
}

pub(crate) struct Blocks {
    isa: Isa,
    links: Vec<Link>,
    all: FxHashMap<u32, Block>,
    recent: Box<[Block; RECENT_BLOCKS]>,
    /// Blocks have to be forgotten when one of the next three changes.
    pub logs: bool,
    pub breakpoints: Vec<u32>,
    pub border: Option<Border>,
}

fn slot(pc: u32) -> usize {
    pc as usize / 2 % RECENT_BLOCKS
}

fn needs_care(instruction: Instruction) -> bool {
    match instruction.op.format() {
        Format::Csr | Format::CsrImmediate => csr::involves_time(instruction.imm as u16),
        // Each makes several accesses, of which the loop might refuse the second.
        Format::Atomic | Format::Reserve | Format::Stack => true,
        Format::Bare => instruction.op != Op::FenceI,
        _ => false,
    }
}

impl Blocks {
    pub fn new(isa: Isa) -> Self {
        let recent = (0..RECENT_BLOCKS).map(vacant).collect::<Box<[_]>>().try_into();
        Self {
            isa,
            links: Vec::new(),
            logs: false,
            all: FxHashMap::default(),
            recent: recent.ok().expect("the length is the array's"),
            breakpoints: Vec::new(),
            border: None,
        }
    }

    pub fn forget(&mut self, ram: &mut Ram) {
        for (pc, _) in self.all.drain() {
            self.recent[slot(pc)] = vacant(slot(pc));
        }
        self.links.clear();
        ram.forget_code();
    }

    fn decode(&self, ram: &Ram, pc: u32) -> Option<(Instruction, u32)> {
        decode(ram.bytes_from(pc)?, self.isa)
    }

    /// The instruction at `pc`, and its length.
    pub fn instruction(&mut self, ram: &mut Ram, pc: u32) -> Option<(Instruction, u32)> {
        let start = self.block(ram, pc).start;
        let step = self.links[start as usize].step;
        (step.length != 0).then_some((step.instruction, step.length.into()))
    }

    #[inline(always)]
    fn block(&mut self, ram: &mut Ram, pc: u32) -> Block {
        if self.recent[slot(pc)].pc != pc {
            self.recall(ram, pc);
        }
        self.recent[slot(pc)]
    }

    #[cold]
    fn recall(&mut self, ram: &mut Ram, pc: u32) {
        let block = self.all.get(&pc).copied().unwrap_or_else(|| self.decode_block(ram, pc));
        self.recent[slot(pc)] = block;
    }

    fn decode_block(&mut self, ram: &mut Ram, pc: u32) -> Block {
        if self.links.len() > MOST_LINKS {
            self.forget(ram);
        }
        let (start, mut next, mut has_jumped) = (self.links.len(), pc, false);
        loop {
            let is_full = has_jumped || self.links.len() - start == LONGEST_BLOCK;
            let decoded = if is_full { None } else { self.decode(ram, next) };
            let step = Step::new(next, decoded, false);
            let memory = step.instruction.op.memory();
            let side = memory.and(self.border.as_ref()).map(|border| (border.side_of)(next));
            let stores = matches!(memory, Some(Memory::Store { .. } | Memory::StoreFloat { .. }));
            let avoids = side.map_or(0, ram::marks_beyond) | if stores { ram::CLOSED } else { 0 };
            self.links.push(Link::new(Step { avoids, ..step }, self.isa.xlen, self.logs));
            if needs_care(step.instruction) || self.breakpoints.contains(&next) {
                break;
            }
            next += u32::from(step.length);
            has_jumped = matches!(step.instruction.op, Op::Jal | Op::Jalr);
        }
        // Of a last link only the pc is ever used, unless it is also the first.
        let first_length = Some(self.links[start].step.length).filter(|&length| length != 0);
        ram.note_code(pc..next.max(pc.saturating_add(first_length.unwrap_or(4).into())));
        let block = Block { pc, start: start as u32, end: self.links.len() as u32 };
        self.all.insert(pc, block);
        block
    }

    /// Runs at most `budget` instructions, and returns how many.
    #[inline(never)]
    pub fn run<const LOGS: bool>(
        &mut self,
        hart: &mut Hart,
        ram: &mut Ram,
        log: &mut Log,
        budget: u64,
    ) -> u64 {
        let (mut pc, mut left) = (hart.pc, budget);
        loop {
            let block = self.block(ram, pc);
            let mut links = &self.links[block.start as usize..block.end as usize];
            if left < LONGEST_BLOCK as u64 {
                links = &links[..links.len().min(left as usize + 1)];
            }
            if LOGS {
                log.end_of_chain = (log.steps.len() + links.len()) as u32;
            }
            let (contents, marks) = ram.parts();
            let exit = (links[0].function)(hart, contents, marks, links, log);
            let done = links.len() - exit.unused();
            if LOGS {
                log.steps.extend(links[..done].iter().map(|link| link.step));
            }
            (pc, left) = (exit.pc(), left - done as u64);
            if done == 0 || left == 0 {
                hart.pc = pc;
                return budget - left;
            }
        }
    }

    /// Shows `allows` each instruction before it runs. Returns the time that it has come to.
    #[inline]
    pub fn run_while<const WORD: u8>(
        &mut self,
        hart: &mut Hart,
        ram: &mut Ram,
        Range { start: mut time, end }: Range<u64>,
        allows: &mut impl FnMut(u64, &Step, &Hart, &Ram) -> bool,
    ) -> (u64, Halt) {
        while time < end {
            let block = self.block(ram, hart.pc);
            let links = &self.links[block.start as usize..block.end as usize];
            let count = (links.len() as u64 - 1).clamp(1, end - time);
            for Link { step, .. } in &links[..count as usize] {
                if !allows(time, step, hart, ram) {
                    return (time, Halt::Refused);
                } else if links.len() == 1 {
                    return (time, Halt::NeedsCare);
                }
                let ((contents, marks), length) = (ram.parts(), step.length.into());
                let bus =
                    &mut QuickBus::<false> { contents, marks, avoids: step.avoids, access: None };
                let Ok(next) = hart.execute_at::<WORD>(step.pc, bus, step.instruction, length)
                else {
                    return (time, Halt::NeedsCare);
                };
                (hart.pc, time) = (next, time + 1);
                if next != step.pc.wrapping_add(length) {
                    break;
                }
            }
        }
        (time, Halt::TimeIsUp)
    }
}
