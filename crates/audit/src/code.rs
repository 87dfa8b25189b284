//! The instructions of the executable sections, and where control goes from each.
//!
//! Decoding is one sweep, which starts afresh at every symbol that marks code. Bytes marked as
//! data are decoded all the same where control falls or jumps into them, since `.word` is a
//! common way to write an instruction.

use crate::image::{Extent, Image, Mapping};
use crate::memory_map::MemoryMap;
use crate::repeat::Repeat;
use crate::{Content, Line};
use memloom_records::Claim;
use memloom_records::instructions::Memory;
use memloom_riscv::{Instruction, Isa, Op, Register, custom, decode};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const NOT_A_LINE: u32 = u32::MAX;
pub(crate) const NOP: Instruction =
    Instruction::new(Op::Addi, Register::ZERO, Register::ZERO, Register::ZERO, 0);

/// Where control goes from a line. Targets are addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Next,
    Branch(u32),
    Jump(u32),
    Call(u32),
    IndirectCall,
    /// A call that has the runtime perform the next instruction.
    Perform,
    /// A return, or an indirect jump.
    Leave,
    /// `unimp`, data, or padding that nothing reaches.
    Stop,
}

impl Control {
    fn of(line: &Line, previous: Option<&Line>, map: Option<&MemoryMap>) -> Self {
        let instruction = match line.content {
            Content::Instruction(instruction) => instruction,
            Content::Undecodable => return Self::Next,
            Content::Data => return Self::Stop,
        };
        let target = line.target(previous);
        match instruction.op {
            Op::Jal | Op::Jalr => {}
            Op::Mret | Op::Sret | Op::CmPopret | Op::CmPopretz => return Self::Leave,
            Op::Unimp => return Self::Stop,
            _ => return target.map_or(Self::Next, Self::Branch),
        }
        match (instruction.rd, target) {
            (Register::ZERO, Some(target)) => Self::Jump(target),
            (Register::ZERO, None) => Self::Leave,
            (link, Some(target)) if map.is_some_and(|map| map.performs(link, target)) => {
                Self::Perform
            }
            (_, Some(target)) => Self::Call(target),
            (_, None) => Self::IndirectCall,
        }
    }

    pub fn falls_through(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Leave | Self::Stop)
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::IndirectCall)
    }

    /// Whether this calls the routine that prepares `gp` and memory.
    pub fn boots(self, map: &MemoryMap) -> bool {
        map.boot.is_some_and(|boot| self == Self::Call(boot))
    }

    pub fn target(self) -> Option<u32> {
        match self {
            Self::Branch(target) | Self::Jump(target) | Self::Call(target) => Some(target),
            _ => None,
        }
    }
}

/// They share two opcodes with the floating-point accesses, and have the other widths.
fn is_vector_access(bytes: &[u8]) -> bool {
    matches!(*bytes, [low, high, _, _, ..]
        if matches!(low & 0x7f, 0x07 | 0x27) && matches!(high >> 4 & 7, 0 | 5..))
}

/// Remembers recent instructions, since woven code repeats a few of them very often.
struct Decoder {
    isa: Isa,
    recent: Vec<Option<(u32, Instruction)>>,
}

impl Decoder {
    const INDEX_BITS: u32 = 12;

    fn new(isa: Isa) -> Self {
        Self { isa, recent: vec![None; 1 << Self::INDEX_BITS] }
    }

    fn decode(&mut self, bytes: &[u8]) -> Option<(Instruction, u32)> {
        let (bits, length) = match *bytes {
            [low, high, ..] if low & 3 != 3 => (u16::from_le_bytes([low, high]).into(), 2),
            _ => (u32::from_le_bytes(*bytes.first_chunk()?), 4),
        };
        let hash = bits.wrapping_mul(0x9e37_79b9) >> (32 - Self::INDEX_BITS);
        let slot = &mut self.recent[hash as usize];
        if slot.is_none_or(|(known, _)| known != bits) {
            *slot = Some((bits, decode(bytes, self.isa)?.0));
        }
        slot.map(|(_, instruction)| (instruction, length))
    }
}

/// How a line is reached, other than from the line before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrival {
    None,
    Jump,
    /// By a call, or in a way that the code does not show.
    Entry,
}

/// An instruction that the program's records declare.
pub(crate) struct Custom {
    pub writes: Option<Register>,
    pub is_access: bool,
}

/// `lines`, `controls` and `arrivals` are parallel.
#[derive(Default)]
pub(crate) struct Code {
    pub lines: Vec<Line>,
    pub controls: Vec<Control>,
    pub arrivals: Vec<Arrival>,
    /// For each section, its addresses and the line that starts at each halfword.
    starts: Vec<(Range<u32>, Vec<u32>)>,
    /// The lines, none of which decodes, that are loads and stores of the vector extension.
    pub vector_accesses: Vec<usize>,
    /// By line, none of which decodes.
    pub customs: FxHashMap<usize, Custom>,
    /// By the line of the jump that names the load. Its control is where the runtime goes on.
    pub repeats: BTreeMap<usize, Repeat>,
}

impl Code {
    pub fn decode(image: &Image<'_>) -> Self {
        let functions = image.functions.iter().map(|function| function.address);
        let records = image.records.iter().filter(|record| record.claim == Claim::Entry);
        let entries: Vec<_> = functions.chain(records.map(|record| record.start)).collect();
        let mut reached: BTreeSet<_> = entries.iter().copied().collect();
        loop {
            let mut code = Self::default();
            for section in &image.code {
                code.sweep(image, section, &reached);
            }
            let known = reached.len();
            let targets = code.controls.iter().filter_map(|control| control.target());
            reached.extend(targets.filter(|&target| code.is_data(target)));
            if reached.len() == known {
                code.find_repeats();
                code.find_arrivals(&entries);
                return code;
            }
        }
    }

    fn sweep(&mut self, image: &Image<'_>, section: &Extent<'_>, reached: &BTreeSet<u32>) {
        let mut starts = vec![NOT_A_LINE; section.bytes.len().div_ceil(2)];
        self.lines.reserve(section.bytes.len() / 3);
        self.controls.reserve(section.bytes.len() / 3);
        let skipped = image.mappings.partition_point(|&(at, _)| at < section.address);
        let mut mappings = image.mappings[skipped..].iter().peekable();
        let (mut address, mut mapping) = (section.address, Mapping::Code);
        let (mut previous, mut falls_in, mut decoder) = (None, false, Decoder::new(image.isa));
        while address < section.end() {
            while let Some(&(_, next)) = mappings.next_if(|&&(at, _)| at <= address) {
                mapping = next;
            }
            let boundary = mappings.peek().map_or(u32::MAX, |&&(at, _)| at).min(section.end());
            let offset = (address - section.address) as usize;
            let bytes = &section.bytes[offset..][..(boundary - address) as usize];
            let (content, length) = if !address.is_multiple_of(2) || bytes == [0] {
                (Content::Data, 1)
            } else if mapping == Mapping::Data && !falls_in && !reached.contains(&address) {
                let next_reached = reached.range(address..boundary).next();
                (Content::Data, next_reached.unwrap_or(&boundary) - address)
            } else if let Some((instruction, length)) = decoder.decode(bytes) {
                (Content::Instruction(instruction), length)
            } else {
                let word = bytes.first_chunk().copied().map(u32::from_le_bytes);
                if let Some(found) = word.and_then(|it| custom::decode(&image.instructions, it)) {
                    let is_access = found.declared.memory != Memory::None;
                    self.customs
                        .insert(self.lines.len(), Custom { writes: found.writes(), is_access });
                } else if is_vector_access(bytes) {
                    self.vector_accesses.push(self.lines.len());
                }
                (
                    Content::Undecodable,
                    (boundary - address).min(if bytes[0] & 3 == 3 { 4 } else { 2 }),
                )
            };
            let line = Line { address, length, content, class: None, origin: None };
            let control = Control::of(&line, previous.as_ref(), image.map.as_ref());
            if content != Content::Instruction(NOP) || mapping == Mapping::Data {
                falls_in = control.falls_through() && !control.is_call();
            }
            if content != Content::Data {
                starts[offset / 2] = self.lines.len() as u32;
            }
            self.lines.push(line);
            self.controls.push(control);
            (address, previous) = (line.end(), Some(line));
        }
        self.starts.push((section.address..section.end(), starts));
    }

    fn find_repeats(&mut self) {
        for index in 0..self.lines.len() {
            if let Control::Jump(target) = self.controls[index]
                && self.is_performed(index)
            {
                let repeat = Repeat::of(self, target);
                self.controls[index] = repeat.map_or(Control::Stop, |it| Control::Jump(it.resume));
                self.repeats.extend(repeat.map(|repeat| (index, repeat)));
            }
        }
    }

    fn find_arrivals(&mut self, entries: &[u32]) {
        let mut arrivals = vec![Arrival::None; self.lines.len()];
        let mut arrive = |address: u32, arrival: Arrival| {
            if let Some(index) = self.index_of(address) {
                arrivals[index] = arrivals[index].max(arrival);
            }
        };
        for (line, control) in self.lines.iter().zip(&self.controls) {
            match *control {
                Control::Branch(target) | Control::Jump(target) => arrive(target, Arrival::Jump),
                // lld makes a call to an undefined weak function call itself; it is never made.
                Control::Call(target) if target == line.address => {}
                Control::Call(target) if self.is_second_of_pair(line, target) => {}
                Control::Call(target) => arrive(target, Arrival::Entry),
                _ => {}
            }
        }
        entries.iter().for_each(|&entry| arrive(entry, Arrival::Entry));
        self.arrivals = arrivals;
        // Alignment after a jump is not a way into the block that follows it.
        for index in 0..self.lines.len() {
            let is_nop = self.lines[index].content == Content::Instruction(NOP);
            if is_nop && self.arrivals[index] == Arrival::None && !self.is_fallen_into(index) {
                self.controls[index] = Control::Stop;
            }
        }
    }

    fn is_second_of_pair(&self, line: &Line, first: u32) -> bool {
        line.instruction().is_some_and(|call| call.op == Op::Jalr)
            && first.wrapping_add(4) == line.address
    }

    /// The line of code that starts at `address`.
    #[inline]
    pub fn index_of(&self, address: u32) -> Option<usize> {
        let (range, starts) = self.starts.iter().find(|(range, _)| range.contains(&address))?;
        let index = starts[(address - range.start) as usize / 2];
        (index != NOT_A_LINE && address.is_multiple_of(2)).then_some(index as usize)
    }

    pub fn contains(&self, address: u32) -> bool {
        self.starts.iter().any(|(range, _)| range.contains(&address))
    }

    /// The lines that start among these addresses.
    pub fn indices(&self, addresses: Range<u32>) -> Range<usize> {
        let first_from = |address: u32| {
            let search = || self.lines.partition_point(|line| line.address < address);
            self.index_of(address).unwrap_or_else(search)
        };
        first_from(addresses.start)..first_from(addresses.end.max(addresses.start))
    }

    fn is_data(&self, address: u32) -> bool {
        self.index_of(address).is_none()
            && self.contains(address)
            && self.lines[self.indices(0..address + 1).end - 1].content == Content::Data
    }

    pub fn is_fallen_into(&self, index: usize) -> bool {
        index.checked_sub(1).is_some_and(|previous| {
            self.controls[previous].falls_through()
                && self.lines[previous].end() == self.lines[index].address
        })
    }

    /// Whether the line follows a call that has the runtime perform it.
    pub fn is_performed(&self, index: usize) -> bool {
        self.is_fallen_into(index) && self.controls[index - 1] == Control::Perform
    }

    /// Whether the line is a `jalr` whose target comes from the `auipc` before it.
    pub fn completes_pair(&self, index: usize) -> bool {
        matches!(
            self.controls.get(index),
            Some(Control::Jump(_) | Control::Call(_) | Control::Perform)
        ) && self.lines[index].instruction().is_some_and(|jump| jump.op == Op::Jalr)
    }
}
