//! Gives woven code its offsets, lengthening jumps as needed.

use super::decode::{Code, Kind};
use super::observe::Link;
use crate::elf::Object;
use crate::moves::Moves;
use memloom_records::{Claim, Origin, Source};
use memloom_riscv::target::Symbolic;
use memloom_riscv::{Instruction, Op, Register, Xlen, compress};
use memloom_weaver::Immediate;
use object::elf;

/// Labels and units go by their numbers.
#[derive(Clone, Copy)]
pub enum Item {
    Label(usize),
    Align(u32),
    Zeros(u32),
    /// The call that boots the runtime.
    Boot,
    /// An instruction that refers to nothing, as short as it can be.
    Plain(Instruction),
    /// A unit as it is.
    Copy(usize),
    /// A unit that jumps or branches out of the section, in its longest form.
    Leave(usize),
    /// A jump or a branch to a label, as short as it can be.
    Transfer(Instruction, usize),
    /// A jump that keeps its four bytes, since it may be part of a table.
    FullJump(Instruction, usize),
    /// Completes the address that the `auipc` at a label starts.
    Low(Instruction, usize),
    /// An instruction on behalf of a unit.
    New(usize, Symbolic),
}

pub struct Items {
    pub list: Vec<Item>,
    pub records: Vec<(Claim, Origin, [usize; 2])>,
    pub label_count: usize,
    /// The label behind [`Item::Boot`].
    pub behind_boot: usize,
    /// Units before which code is put, each with the label behind that code.
    pub displaced: Vec<(usize, usize)>,
    /// What [`Immediate::Linked`] numbers.
    pub links: Vec<Link>,
    /// The sites that hooks read, with their ids.
    pub table: Vec<(Source, u64)>,
}

pub struct Layout<'a> {
    pub code: &'a Code,
    pub items: Items,
    pub xlen: Xlen,
    may_compress: bool,
    /// By item.
    pub lengths: Vec<u32>,
    /// By label.
    pub offsets: Vec<u32>,
}

impl<'a> Layout<'a> {
    pub fn of(object: &Object, code: &'a Code, items: Items) -> Self {
        let may_compress = object.flags & elf::EF_RISCV_RVC.0 != 0;
        let offsets = vec![0; items.label_count];
        let mut layout =
            Self { code, items, xlen: object.xlen, may_compress, lengths: Vec::new(), offsets };
        layout.lengths = layout.items.list.iter().map(|&item| layout.least_length(item)).collect();
        // Lengths only grow, and the linker only shrinks code, so what fits at the end stays so.
        while layout.lengthen() {}
        layout
    }

    fn least_length(&self, item: Item) -> u32 {
        let shortest = if self.may_compress { 2 } else { 4 };
        match item {
            Item::Label(_) => 0,
            Item::Align(alignment) if self.aligns(alignment) => alignment - shortest,
            Item::Align(_) => 0,
            Item::Zeros(count) => count,
            Item::Boot => 8,
            Item::Plain(instruction) => self.compressed(instruction).map_or(4, |_| 2),
            Item::Copy(unit) if matches!(self.code.units[unit].kind, Kind::Alignment(_)) => 0,
            Item::Copy(unit) => self.code.units[unit].length,
            Item::Leave(unit)
                if self.code.units[unit].link() == Some(Register::ZERO)
                    || self.is_in_table(unit) =>
            {
                4
            }
            Item::Leave(_) => 8,
            Item::Transfer(instruction, _) => self.transfer_length(instruction, 0),
            Item::FullJump(..) | Item::Low(..) => 4,
            Item::New(_, new) => match new.immediate {
                Immediate::Perform | Immediate::Routine(_) | Immediate::Linked(_)
                    if new.op == Op::Jal =>
                {
                    8
                }
                Immediate::Number(_) if self.compressed(new.into()).is_some() => 2,
                _ => 4,
            },
        }
    }

    /// Hardware may index a run of jumps, even if they have a link.
    fn is_in_table(&self, unit: usize) -> bool {
        let is_slot = |index: usize| {
            self.code.units.get(index).is_some_and(|unit| {
                unit.length == 4 && unit.instruction().is_some_and(|each| each.op == Op::Jal)
            })
        };
        is_slot(unit) && (is_slot(unit.wrapping_sub(1)) || is_slot(unit + 1))
    }

    fn aligns(&self, alignment: u32) -> bool {
        alignment > if self.may_compress { 2 } else { 4 }
    }

    pub fn compressed(&self, instruction: Instruction) -> Option<u16> {
        self.may_compress.then(|| compress(instruction, self.xlen)).flatten()
    }

    fn transfer_length(&self, instruction: Instruction, distance: i32) -> u32 {
        let placed = Instruction { imm: distance, ..instruction };
        match () {
            _ if self.compressed(placed).is_some() => 2,
            _ if placed.to_word(self.xlen).is_some() || instruction.op == Op::Jal => 4,
            _ => 8,
        }
    }

    fn lengthen(&mut self) -> bool {
        let mut offset = 0;
        for (item, length) in self.items.list.iter().zip(&self.lengths) {
            if let Item::Label(label) = *item {
                self.offsets[label] = offset;
            }
            offset += length;
        }
        let (mut offset, mut has_grown) = (0, false);
        for index in 0..self.lengths.len() {
            let length = self.lengths[index];
            if let Item::Transfer(instruction, label) = self.items.list[index] {
                let needed = self
                    .transfer_length(instruction, self.offsets[label].wrapping_sub(offset) as i32);
                self.lengths[index] = length.max(needed);
                has_grown |= needed > length;
            }
            offset += length;
        }
        has_grown
    }

    pub fn moves(&self) -> Moves {
        let end = self.code.units.last().map(|last| last.offset + last.length);
        let old = self.code.units.iter().map(|unit| unit.offset).chain(end);
        let mut points: Vec<(u32, u32)> = old.zip(self.offsets.iter().copied()).collect();
        points.dedup_by_key(|&mut (old, _)| old);
        Moves::new(points)
    }

    /// If the section boots the runtime: the entry point's old offset, and the new one of the
    /// instruction that was there.
    pub fn behind_boot(&self) -> Option<(u32, u32)> {
        self.code.boot.map(|entry| (entry, self.offsets[self.items.behind_boot]))
    }
}
