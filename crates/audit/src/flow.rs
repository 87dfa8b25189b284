//! Carries [`Facts`] forward through the code, to a fixed point.
//!
//! An entry starts with no facts but `gp`, whatever reaches it, and so does code that nothing is
//! seen to reach. Elsewhere the facts are those common to all ways in; both ways out of a branch
//! are taken to be possible. A call through `ra` forgets the registers that a callee may change,
//! and a call through another register all but `gp`, which the runtime's boot routine sets. Having
//! the runtime perform an instruction changes the link register, and is otherwise like executing it.
//!
//! Since no facts cross an entry, the code falls into regions that are analysed apart.

use crate::code::{Arrival, Code, Control};
use crate::facts::Facts;
use crate::memory_map::MemoryMap;
use memloom_riscv::{Instruction, Op, Register};
use std::ops::Range;

/// Cuts `lines` at each entry that no jump to a mere label passes over.
pub(crate) fn regions(code: &Code, lines: Range<usize>) -> Vec<Range<usize>> {
    let mut regions: Vec<Range<usize>> = Vec::new();
    let mut furthest_target = 0;
    for index in lines.clone() {
        match regions.last_mut() {
            Some(last) if code.arrivals[index] != Arrival::Entry || index <= furthest_target => {
                last.end = index + 1;
            }
            _ => regions.push(index..index + 1),
        }
        if let Some(target) = label_reached(code, index).filter(|target| lines.contains(target)) {
            furthest_target = furthest_target.max(target);
            while regions.pop_if(|last| last.start > target).is_some() {}
            if let Some(last) = regions.last_mut() {
                last.end = index + 1;
            }
        }
    }
    regions
}

/// The line, other than an entry, that this one branches or jumps to.
fn label_reached(code: &Code, index: usize) -> Option<usize> {
    let (Control::Branch(target) | Control::Jump(target)) = code.controls[index] else {
        return None;
    };
    code.index_of(target).filter(|&target| code.arrivals[target] != Arrival::Entry)
}

fn facts_at_entry(map: &MemoryMap) -> Facts {
    Facts::at_entry(map.xlen, map.layout, map.distance)
}

fn transfer(code: &Code, map: &MemoryMap, index: usize, facts: &mut Facts) {
    let line = &code.lines[index];
    let Some(instruction) = line.instruction() else {
        let Some(custom) = code.customs.get(&index) else { return forget_all_but_gp(facts) };
        facts.apply(crate::code::NOP, line.address);
        return custom.writes.into_iter().for_each(|written| facts.forget(written));
    };
    facts.apply(instruction, line.address);
    match instruction.op {
        Op::Jal
            if code.is_performed(index)
                && let Some(repeat) = code.repeats.get(&index) =>
        {
            facts.forget(repeat.load.rd)
        }
        Op::Jal | Op::Jalr if code.controls[index].boots(map) => *facts = facts_at_entry(map),
        Op::Jal | Op::Jalr if code.controls[index].is_call() => match instruction.rd {
            Register::RA => {
                // From the top, so that no register inherits a group only to be forgotten too.
                let registers = (0..32).rev().map(Register::from_field);
                registers.filter(|each| each.is_caller_saved()).for_each(|each| facts.forget(each));
            }
            _ => forget_all_but_gp(facts),
        },
        Op::CmPop | Op::CmMvsa01 | Op::CmMva01s => {
            let steps = instruction.expansion(map.xlen).into_iter().flatten();
            steps.filter_map(Instruction::writes).for_each(|written| facts.forget(written));
        }
        Op::Ebreak => facts.forget(Register::A0),
        Op::Ecall => [Register::A0, Register::A1].into_iter().for_each(|each| facts.forget(each)),
        _ => {}
    }
}

fn forget_all_but_gp(facts: &mut Facts) {
    Register::all().filter(|&each| each != Register::GP).for_each(|each| facts.forget(each));
}

/// A run of lines that is entered only at its first. Branches may leave it anywhere.
struct Block {
    lines: Range<usize>,
    facts: Option<Box<Facts>>,
    is_stale: bool,
}

pub(crate) struct Flow<'a> {
    code: &'a Code,
    map: &'a MemoryMap,
    region: Range<usize>,
    blocks: Vec<Block>,
    /// For each line of the region, the block that it lies in.
    block_of: Vec<u32>,
}

impl<'a> Flow<'a> {
    pub fn solve(code: &'a Code, map: &'a MemoryMap, region: Range<usize>) -> Self {
        let mut blocks: Vec<Block> = Vec::new();
        let mut block_of = Vec::with_capacity(region.len());
        for index in region.clone() {
            let arrival = code.arrivals[index];
            let is_fallen_into = index != region.start && code.is_fallen_into(index);
            match blocks.last_mut() {
                Some(block) if arrival == Arrival::None && is_fallen_into => block.lines.end += 1,
                _ => {
                    let facts = (arrival != Arrival::Jump).then(|| Box::new(facts_at_entry(map)));
                    blocks.push(Block {
                        lines: index..index + 1,
                        is_stale: facts.is_some(),
                        facts,
                    });
                }
            }
            block_of.push(blocks.len() as u32 - 1);
        }
        let mut flow = Self { code, map, region, blocks, block_of };
        flow.settle();
        // What is left are loops with no way in, and labels that only the runtime jumps to.
        for block in 0..flow.blocks.len() {
            if flow.blocks[block].facts.is_none() {
                flow.blocks[block].facts = Some(Box::new(facts_at_entry(map)));
                flow.blocks[block].is_stale = true;
                flow.settle();
            }
        }
        flow
    }

    /// Sweeps in order of address, so that one sweep takes in all the out-of-line code at once.
    fn settle(&mut self) {
        while let Some(first) = self.blocks.iter().position(|block| block.is_stale) {
            for block in first..self.blocks.len() {
                if std::mem::take(&mut self.blocks[block].is_stale) {
                    self.propagate(block);
                }
            }
        }
    }

    fn propagate(&mut self, block: usize) {
        let Block { lines, facts: Some(facts), .. } = &self.blocks[block] else { return };
        let (lines, mut facts) = (lines.clone(), Facts::clone(facts));
        for index in lines.clone() {
            transfer(self.code, self.map, index, &mut facts);
            if let Some(target) = label_reached(self.code, index) {
                self.arrive(target, &facts);
            }
        }
        if lines.end < self.region.end && self.code.is_fallen_into(lines.end) {
            self.arrive(lines.end, &facts);
        }
    }

    fn arrive(&mut self, line: usize, arriving: &Facts) {
        if !self.region.contains(&line) || self.code.arrivals[line] == Arrival::Entry {
            return;
        }
        let block = &mut self.blocks[self.block_of[line - self.region.start] as usize];
        match &mut block.facts {
            Some(facts) => block.is_stale |= facts.meet(arriving),
            None => (block.facts, block.is_stale) = (Some(Box::new(arriving.clone())), true),
        }
    }

    /// Shows each line, in order, with the facts that hold just before it.
    pub fn visit(self, mut visitor: impl FnMut(usize, &Facts)) {
        for block in self.blocks {
            let Some(mut facts) = block.facts else { continue };
            for index in block.lines {
                visitor(index, &facts);
                transfer(self.code, self.map, index, &mut facts);
            }
        }
    }
}
