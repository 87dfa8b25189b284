//! Reads the routines that the runtime builds on a hook.

use super::Link;
use crate::elf::{Object, Section};
use crate::moves::Place;
use memloom_records::hooks::{self, Input, Routine};
use memloom_riscv::{Format, Instruction, Op, Register};
use memloom_weaver::RegisterSet;
use object::elf;

/// Copies of a longer hook would cost more in size than they save in time.
const INLINE_LIMIT: usize = 32;

pub struct Hook {
    /// For each of [`hooks::SIZES`].
    variants: [Variant; 4],
}

pub(super) struct Variant {
    /// Saves the registers, and calls the hook on a stack of its own.
    pub entry: String,
    pub inputs: Vec<Input>,
    /// If the hook needs no stack, calls nothing and uses no floating point.
    pub template: Option<Template>,
}

/// A routine's code, to be copied with other registers. Its inputs are in `a0` to `a2`.
pub(super) struct Template {
    pub lines: Vec<(Instruction, Operand)>,
    pub named: RegisterSet,
    pub written: RegisterSet,
}

/// Lines go by their numbers, and the one behind the last is the return.
pub(super) enum Operand {
    Number,
    Line(usize),
    LowPartOf(usize),
    Link(Link),
}

impl Hook {
    /// `None` if the object lacks its routines.
    pub fn read(object: &Object, watcher: usize, is_store: bool) -> Option<Self> {
        let variant = |size: u8| {
            let name = |routine: Routine| routine.name(watcher, is_store, size);
            let called = section_of(object, &name(Routine::Called))?;
            let is_used = |input: &Input| {
                let mut names = called.1.relocations.iter().map(|it| &object.symbols[it.symbol]);
                names.any(|symbol| symbol.name == input.symbol())
            };
            let copied = section_of(object, &name(Routine::Copied));
            Some(Variant {
                entry: name(Routine::Entry),
                inputs: Input::ALL.into_iter().filter(is_used).collect(),
                template: copied.and_then(|(index, section)| Template::of(object, index, section)),
            })
        };
        let variants: Option<Vec<Variant>> = hooks::SIZES.into_iter().map(variant).collect();
        Some(Self { variants: variants?.try_into().ok()? })
    }

    pub(super) fn variant(&self, size: u8) -> &Variant {
        &self.variants[size.ilog2() as usize]
    }

    pub(super) fn reads_site(&self, size: u8) -> bool {
        self.variant(size).inputs.contains(&Input::Site)
    }
}

/// Each routine has a section to itself.
fn section_of<'a>(object: &'a Object, name: &str) -> Option<(usize, &'a Section)> {
    let index = object.symbols.iter().find(|symbol| symbol.name == name)?.section?;
    Some((index, &object.sections[index]))
}

impl Template {
    fn of(object: &Object, index: usize, section: &Section) -> Option<Self> {
        let (mut offsets, mut instructions, mut offset) = (Vec::new(), Vec::new(), 0);
        while (offset as usize) < section.data.len() {
            let rest = &section.data[offset as usize..];
            let (instruction, length) = memloom_riscv::decode(rest, object.isa())?;
            offsets.push(offset);
            instructions.push(instruction);
            offset += length;
        }
        let is_return = |each: &Instruction| {
            (each.op, each.rd, each.rs1) == (Op::Jalr, Register::ZERO, Register::RA)
        };
        instructions.pop_if(|last| is_return(last));
        let end = instructions.len();
        let line_at = |place: Place| {
            offsets.binary_search(&place.offset).ok().filter(|_| place.section == index)
        };
        let line = |(&instruction, &offset): (&Instruction, &u32)| {
            let mut relocations = section.relocations.iter();
            let relocation = relocations.find(|it| it.offset == offset && it.is_operand());
            let target = || match relocation {
                Some(relocation) => line_at(Place::of(object, relocation)?),
                None => {
                    let offset = offset.wrapping_add_signed(instruction.imm);
                    line_at(Place { section: index, offset })
                }
            };
            let operand = match (instruction.op, relocation) {
                _ if is_return(&instruction) => {
                    let zero = Register::ZERO;
                    return Some((
                        Instruction::new(Op::Jal, zero, zero, zero, 0),
                        Operand::Line(end),
                    ));
                }
                (Op::Jalr | Op::Ecall | Op::Ebreak, _) => return None,
                (op, _) if op.float_operands().contains(&true) => return None,
                (op, _) if matches!(op.format(), Format::Stack | Format::Pair) => return None,
                (op, _) if op.format() == Format::CsrImmediate => return None,
                (op, _) if matches!(op.format(), Format::Branch | Format::Jump) => {
                    Operand::Line(target()?)
                }
                (Op::Auipc, None) => return None,
                (_, None) => Operand::Number,
                (_, Some(relocation)) => match relocation.kind {
                    elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => {
                        Operand::LowPartOf(target()?)
                    }
                    kind @ (elf::R_RISCV_HI20
                    | elf::R_RISCV_LO12_I
                    | elf::R_RISCV_LO12_S
                    | elf::R_RISCV_PCREL_HI20) => {
                        let symbol = &object.symbols[relocation.symbol];
                        let name = (symbol.bind == elf::STB_GLOBAL).then(|| symbol.name.clone())?;
                        Operand::Link(Link::Symbol(kind, name, relocation.addend))
                    }
                    _ => return None,
                },
            };
            Some((instruction, operand))
        };
        let lines: Vec<_> = instructions.iter().zip(&offsets).map(line).collect::<Option<_>>()?;
        let written: RegisterSet = lines.iter().filter_map(|(each, _)| each.writes()).collect();
        let read: RegisterSet = lines.iter().flat_map(|(each, _)| each.reads()).collect();
        let named = (read | written) - Register::ZERO;
        let is_temporary = |each: Register| each.is_caller_saved() && each != Register::RA;
        (end <= INLINE_LIMIT && named.iter().map(Register::from).all(is_temporary))
            .then_some(Self { lines, named, written })
    }
}
