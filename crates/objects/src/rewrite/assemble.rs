//! Gives code that has been laid out its bytes and relocations.

use super::decode::Kind;
use super::layout::{Item, Layout};
use super::observe::Link;
use super::observe::table::{Tables, entry_bytes};
use super::records::Writer;
use crate::OWN_SYMBOL_PREFIX;
use crate::elf::{Object, Relocation, Symbol};
use memloom_records::symbols;
use memloom_riscv::target::{Symbolic, perform_routine, shared_routine};
use memloom_riscv::{Format, Instruction, Op, Register};
use memloom_weaver::Immediate;
use object::elf::{self, RelocationType};
use std::collections::{HashMap, HashSet};

impl Layout<'_> {
    /// Replaces the section's contents. Its symbols must already have moved.
    pub fn install(
        &self,
        object: &mut Object,
        records: &mut Writer,
        externals: &mut Externals,
        tables: &mut Tables,
    ) {
        let sites = &self.items.table;
        let table = (!sites.is_empty()).then(|| tables.add(object, self.code.section, sites));
        let section = &mut object.sections[self.code.section];
        for item in &self.items.list {
            if let Item::Align(alignment) = *item {
                section.align = section.align.max(alignment);
            }
        }
        let (old_data, old_relocations) =
            (std::mem::take(&mut section.data), std::mem::take(&mut section.relocations));
        let mut out = Emitter {
            layout: self,
            object,
            externals,
            old_data,
            old_relocations,
            labels: vec![None; self.offsets.len()],
            is_data: None,
            table: table.unwrap_or_default(),
        };
        for (&item, &length) in self.items.list.iter().zip(&self.lengths) {
            out.item(item, length);
        }
        out.find_displaced_upper_parts();
        for (claim, origin, range) in &self.items.records {
            let range = range.map(|label| out.label(label));
            records.add(out.object, claim.clone(), *origin, range);
        }
    }
}

/// The symbols that woven code refers to, by name.
#[derive(Default)]
pub struct Externals(HashMap<String, usize>);

impl Externals {
    pub fn of(object: &Object) -> Self {
        let symbols = object.symbols.iter().zip(0..);
        let own = symbols.filter(|(symbol, _)| {
            symbol.is_undefined() && symbol.name.starts_with(OWN_SYMBOL_PREFIX)
        });
        Self(own.map(|(symbol, index)| (symbol.name.clone(), index)).collect())
    }
}

struct Emitter<'a> {
    layout: &'a Layout<'a>,
    object: &'a mut Object,
    externals: &'a mut Externals,
    old_data: Vec<u8>,
    old_relocations: Vec<Relocation>,
    /// By label: its symbol, once something refers to it.
    labels: Vec<Option<usize>>,
    is_data: Option<bool>,
    /// The symbol of the section's sites.
    table: usize,
}

impl Emitter<'_> {
    fn offset(&self) -> u32 {
        self.object.sections[self.layout.code.section].data.len() as u32
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.object.sections[self.layout.code.section].data.extend_from_slice(bytes);
    }

    fn relocate(&mut self, kind: RelocationType, symbol: usize, addend: i64) {
        let relocation = Relocation { offset: self.offset(), kind, symbol, addend };
        self.object.sections[self.layout.code.section].relocations.push(relocation);
    }

    fn label(&mut self, label: usize) -> usize {
        let (section, offset) = (self.layout.code.section, self.layout.offsets[label]);
        *self.labels[label].get_or_insert_with(|| self.object.add_label(section, offset))
    }

    fn external(&mut self, name: String) -> usize {
        *self
            .externals
            .0
            .entry(name)
            .or_insert_with_key(|name| self.object.add_symbol(Symbol::undefined(name)))
    }

    fn instruction(&mut self, instruction: Instruction, length: u32) {
        match self.layout.compressed(instruction).filter(|_| length == 2) {
            Some(half) => self.bytes(&half.to_le_bytes()),
            None => self.bytes(
                &instruction
                    .to_word(self.layout.xlen)
                    .expect("the weaver's immediates fit")
                    .to_le_bytes(),
            ),
        }
    }

    /// Tools tell code from data by these symbols.
    fn mark(&mut self, is_data: bool) {
        if self.is_data.replace(is_data) != Some(is_data) {
            let symbol = self.object.add_label(self.layout.code.section, self.offset());
            self.object.symbols[symbol].name = if is_data { "$d" } else { "$x" }.to_owned();
        }
    }

    fn operand(&self, unit: usize) -> Relocation {
        let relocations = &self.old_relocations[self.layout.code.units[unit].relocations.clone()];
        let operand = relocations.iter().find(|each| each.is_operand());
        *operand.expect("only a unit with a relocation has a symbolic operand")
    }

    fn item(&mut self, item: Item, length: u32) {
        let units = &self.layout.code.units;
        if length > 0 && !matches!(item, Item::Align(_)) {
            let is_data = matches!(item, Item::Copy(unit) if units[unit].kind == Kind::Data);
            self.mark(is_data || matches!(item, Item::Zeros(_)));
        }
        match item {
            _ if length == 0 => {}
            Item::Label(_) => {}
            Item::Align(_) => self.padding(length),
            Item::Zeros(_) => self.bytes(&vec![0; length as usize]),
            Item::Boot => {
                let routine = self.external(symbols::BOOT.to_owned());
                self.call(Register::T0, routine, 0);
            }
            Item::Plain(instruction) => self.instruction(instruction, length),
            Item::Copy(unit) => {
                let (unit, start) = (&units[unit], self.offset());
                let section = &mut self.object.sections[self.layout.code.section];
                section.data.extend(&self.old_data[unit.offset as usize..][..unit.length as usize]);
                let moved = |each: &Relocation| Relocation {
                    offset: each.offset - unit.offset + start,
                    ..*each
                };
                section
                    .relocations
                    .extend(self.old_relocations[unit.relocations.clone()].iter().map(moved));
            }
            Item::Leave(unit) => {
                let Relocation { symbol, addend, .. } = self.operand(unit);
                match units[unit].instruction() {
                    Some(call) if units[unit].is_call() && length == 8 => {
                        self.call(call.rd, symbol, addend)
                    }
                    Some(instruction) => self.transfer(instruction, length, symbol, addend),
                    None => {}
                }
            }
            Item::Transfer(instruction, label) | Item::FullJump(instruction, label) => {
                let symbol = self.label(label);
                self.transfer(instruction, length, symbol, 0);
            }
            Item::Low(instruction, label) => {
                let symbol = self.label(label);
                self.relocate(low_part(LOW_PARTS[1], instruction.op), symbol, 0);
                self.instruction(instruction, length);
            }
            Item::New(unit, new) => self.new_instruction(unit, new, length),
        }
    }

    /// A low part names its `auipc` by a label, which stays with any code that is put before that.
    fn find_displaced_upper_parts(&mut self) {
        let (layout, section) = (self.layout, self.layout.code.section);
        for &(unit, behind) in layout.items.displaced.iter().rev() {
            let behind = self.label(behind);
            let own: HashSet<usize> = self.labels.iter().flatten().copied().collect();
            for relocation in &mut self.object.sections[section].relocations {
                let label = &self.object.symbols[relocation.symbol];
                if LOW_PARTS[1].contains(&relocation.kind)
                    && (label.section, label.value) == (Some(section), layout.offsets[unit])
                    && !own.contains(&relocation.symbol)
                {
                    relocation.symbol = behind;
                }
            }
        }
    }

    fn padding(&mut self, length: u32) {
        let zero = Register::ZERO;
        self.relocate(elf::R_RISCV_ALIGN, 0, length.into());
        if length % 4 == 2 {
            self.bytes(&[0x01, 0x00]);
        }
        for _ in 0..length / 4 {
            self.instruction(Instruction::new(Op::Addi, zero, zero, zero, 0), 4);
        }
    }

    fn call(&mut self, link: Register, symbol: usize, addend: i64) {
        self.relocate(elf::R_RISCV_CALL_PLT, symbol, addend);
        self.relocate(elf::R_RISCV_RELAX, 0, 0);
        self.instruction(Instruction::new(Op::Auipc, link, Register::ZERO, Register::ZERO, 0), 4);
        self.instruction(Instruction::new(Op::Jalr, link, link, Register::ZERO, 0), 4);
    }

    fn transfer(&mut self, instruction: Instruction, length: u32, symbol: usize, addend: i64) {
        if let Some(op) = instruction.op.opposite_branch().filter(|_| length == 8) {
            let zero = Register::ZERO;
            self.instruction(Instruction { op, imm: 8, ..instruction }, 4);
            return self.transfer(
                Instruction::new(Op::Jal, zero, zero, zero, 0),
                4,
                symbol,
                addend,
            );
        }
        let kind = match (instruction.op, length) {
            (Op::Jal, 2) => elf::R_RISCV_RVC_JUMP,
            (Op::Jal, _) => elf::R_RISCV_JAL,
            (_, 2) => elf::R_RISCV_RVC_BRANCH,
            _ => elf::R_RISCV_BRANCH,
        };
        self.relocate(kind, symbol, addend);
        self.instruction(Instruction { imm: 0, ..instruction }, length);
    }

    fn new_instruction(&mut self, unit: usize, new: Symbolic, length: u32) {
        let instruction = Instruction::from(new);
        match new.immediate {
            Immediate::Perform => {
                let routine = self.external(perform_routine(instruction.rd));
                return self.call(instruction.rd, routine, 0);
            }
            Immediate::Routine(number) => {
                let routine = self.external(shared_routine(number));
                return self.call(instruction.rd, routine, 0);
            }
            Immediate::High(name) => {
                let symbol = self.external(name.to_owned());
                self.relocate(elf::R_RISCV_HI20, symbol, 0);
            }
            Immediate::RelativeHigh(name, plus) => {
                let symbol = self.external(name.to_owned());
                self.relocate(elf::R_RISCV_PCREL_HI20, symbol, plus.into());
            }
            Immediate::AccessOffset => {
                let Relocation { kind, symbol, addend, .. } = self.operand(unit);
                let pair = LOW_PARTS.into_iter().find(|pair| pair.contains(&kind));
                self.relocate(pair.map_or(kind, |pair| low_part(pair, new.op)), symbol, addend);
            }
            Immediate::Linked(link) => match &self.layout.items.links[link as usize] {
                Link::Call(name) => {
                    let routine = self.external(name.clone());
                    return self.call(instruction.rd, routine, 0);
                }
                Link::Symbol(kind, name, addend) => {
                    let symbol = self.external(name.clone());
                    self.relocate(*kind, symbol, *addend);
                }
                Link::Site(index) => {
                    let offset = index * entry_bytes(self.object);
                    self.relocate(elf::R_RISCV_PCREL_HI20, self.table, offset as i64);
                }
            },
            Immediate::Number(_) | Immediate::Label(_) | Immediate::RelativeLow(_) => {}
        }
        self.instruction(instruction, length);
    }
}

/// Each for a load or an addition, and for a store.
const LOW_PARTS: [[RelocationType; 2]; 3] = [
    [elf::R_RISCV_LO12_I, elf::R_RISCV_LO12_S],
    [elf::R_RISCV_PCREL_LO12_I, elf::R_RISCV_PCREL_LO12_S],
    [elf::R_RISCV_TPREL_LO12_I, elf::R_RISCV_TPREL_LO12_S],
];

fn low_part(pair: [RelocationType; 2], op: Op) -> RelocationType {
    pair[usize::from(op.format() == Format::Store)]
}

/// Leaves only calls relaxable. Returns whether anything else was.
pub fn forbid_address_relaxation(relocations: &mut Vec<Relocation>) -> bool {
    let (count, mut call) = (relocations.len(), None);
    relocations.retain(|relocation| {
        if relocation.is_call() {
            call = Some(relocation.offset);
        }
        relocation.kind != elf::R_RISCV_RELAX || call == Some(relocation.offset)
    });
    relocations.len() < count
}
