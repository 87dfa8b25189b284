//! Cuts a code section into units: instructions, groups that must stay whole, and data.

use super::Refusal;
use super::records::Coverage;
use crate::elf::{Object, Relocation};
use crate::moves::Place;
use memloom_records::instructions::{self, Declared};
use memloom_riscv::{Format, Instruction, Isa, Op, Register, SEMIHOSTING_CALL, named_extensions};
use memloom_weaver::RegisterSet;
use object::elf;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Single(Instruction),
    /// `auipc` and `jalr`, as a call or a far jump.
    Pair {
        scratch: Register,
        link: Register,
    },
    Semihosting,
    Custom(Custom),
    Data,
    /// Padding that the linker trims, up to a multiple of this.
    Alignment(u32),
}

/// An instruction that a policy declares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Custom {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    /// With its base and offset.
    pub access: Option<(instructions::Access, Register, i32)>,
}

impl Custom {
    fn decode(all: &[Declared], bytes: &[u8]) -> Option<Self> {
        let custom = memloom_riscv::custom::decode(all, u32::from_le_bytes(*bytes.first_chunk()?))?;
        let (base, offset) = custom.address();
        let access = match custom.declared.memory {
            instructions::Memory::At(access) => Some((access, base, offset)),
            _ => None,
        };
        let writes = custom.writes().into_iter().collect();
        Some(Self { reads: custom.reads().collect(), writes, access })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Woven,
    InlineAssembly,
    Foreign,
}

/// An instruction of Zcmp is a unit for each of those that it stands for, all at one offset.
#[derive(Clone)]
pub struct Unit {
    pub offset: u32,
    pub length: u32,
    pub kind: Kind,
    pub source: Source,
    /// Indices into the section's relocations.
    pub relocations: Range<usize>,
    pub is_expanded: bool,
    pub is_dropped: bool,
}

pub struct Code {
    pub section: usize,
    pub units: Vec<Unit>,
    /// The offset at which the runtime must boot.
    pub boot: Option<u32>,
    /// The offset at which hooks must be turned on.
    pub main: Option<u32>,
}

/// A symbol in a section, other than an assembler's local label.
pub struct Landmark {
    pub offset: u32,
    pub symbol: usize,
}

/// By section, in order.
pub fn landmarks(object: &Object) -> Vec<Vec<Landmark>> {
    let mut landmarks: Vec<Vec<Landmark>> = object.sections.iter().map(|_| Vec::new()).collect();
    for (index, symbol) in object.symbols.iter().enumerate() {
        let is_label = symbol.name.starts_with(".L") && symbol.kind != elf::STT_FUNC;
        if let Some(section) = symbol.section.filter(|_| !is_label && !symbol.name.is_empty()) {
            landmarks[section].push(Landmark { offset: symbol.value, symbol: index });
        }
    }
    landmarks.iter_mut().for_each(|each| each.sort_by_key(|landmark| landmark.offset));
    landmarks
}

/// The name of the last symbol at or before a place, and its offset.
pub fn enclosing<'a>(object: &'a Object, place: Place, landmarks: &[Landmark]) -> (&'a str, u32) {
    let before = &landmarks[..landmarks.partition_point(|it| it.offset <= place.offset)];
    match before.iter().rfind(|it| !object.symbols[it.symbol].name.starts_with('$')) {
        Some(landmark) => (&object.symbols[landmark.symbol].name, landmark.offset),
        None => (&object.sections[place.section].name, 0),
    }
}

impl Unit {
    pub fn instruction(&self) -> Option<Instruction> {
        if let Kind::Single(instruction) = self.kind { Some(instruction) } else { None }
    }

    /// For a custom instruction, an ordinary load of the memory that it accesses.
    pub fn peek(&self) -> Option<Instruction> {
        let Kind::Custom(Custom { access: Some((access, base, offset)), .. }) = self.kind else {
            return None;
        };
        let op = [Op::Lb, Op::Lh, Op::Lw, Op::Ld][access.bytes.ilog2() as usize];
        Some(Instruction::new(op, Register::ZERO, base, Register::ZERO, offset))
    }

    /// For a jump or a call, the register that receives the return address.
    pub fn link(&self) -> Option<Register> {
        match self.kind {
            Kind::Single(Instruction { op: Op::Jal | Op::Jalr, rd, .. }) => Some(rd),
            Kind::Pair { link, .. } => Some(link),
            _ => None,
        }
    }

    pub fn is_call(&self) -> bool {
        self.link().is_some_and(|link| link != Register::ZERO)
    }

    pub fn falls_through(&self) -> bool {
        let stops = |instruction: Instruction| matches!(instruction.op, Op::Mret | Op::Sret);
        self.kind != Kind::Data
            && self.link() != Some(Register::ZERO)
            && !self.instruction().is_some_and(stops)
    }

    /// Whether the instruction itself holds a distance to its target.
    pub fn is_short_transfer(&self) -> bool {
        self.instruction()
            .is_some_and(|each| matches!(each.op.format(), Format::Branch | Format::Jump))
    }

    pub fn sets_gp(&self) -> bool {
        self.source != Source::Woven
            && self.instruction().and_then(Instruction::writes) == Some(Register::GP)
    }

    pub fn needs_weaving(&self) -> bool {
        let is_access =
            self.instruction().or(self.peek()).is_some_and(|each| each.op.memory().is_some());
        self.source != Source::Woven && (is_access || self.kind == Kind::Semihosting)
            || self.sets_gp()
    }
}

impl Code {
    pub fn needs_weaving(&self) -> bool {
        self.units.iter().any(Unit::needs_weaving)
    }

    pub fn changes(&self) -> bool {
        self.boot.or(self.main).is_some()
            || self.units.iter().any(|unit| unit.is_dropped || unit.needs_weaving())
    }

    pub fn unit_at(&self, offset: u32) -> Option<usize> {
        let index = self.units.partition_point(|unit| unit.offset < offset);
        (self.units.get(index)?.offset == offset).then_some(index)
    }

    /// Whether the unit is a later part of an expansion, which nothing can refer to.
    pub fn is_continuation(&self, index: usize) -> bool {
        index > 0 && self.units[index - 1].offset == self.units[index].offset
    }

    /// For when the section has gained some.
    pub fn index_relocations(&mut self, object: &mut Object) {
        let relocations = &mut object.sections[self.section].relocations;
        relocations.sort_by_key(|relocation| relocation.offset);
        let first_from = |offset| relocations.partition_point(|each| each.offset < offset);
        for unit in &mut self.units {
            unit.relocations = first_from(unit.offset)..first_from(unit.offset + unit.length);
        }
    }

    /// The one that gives a unit's operand.
    pub fn relocation<'a>(&self, object: &'a Object, unit: &Unit) -> Option<&'a Relocation> {
        let relocations = &object.sections[self.section].relocations[unit.relocations.clone()];
        relocations.iter().find(|each| each.is_operand())
    }

    /// Where a direct jump, branch or call leads, if this object defines that place.
    pub fn target(&self, object: &Object, unit: &Unit) -> Option<Place> {
        match (self.relocation(object, unit), unit.kind) {
            _ if !unit.is_short_transfer() && !matches!(unit.kind, Kind::Pair { .. }) => None,
            (Some(relocation), _) => Place::of(object, relocation),
            (None, Kind::Single(instruction)) => Some(Place {
                section: self.section,
                offset: unit.offset.wrapping_add_signed(instruction.imm),
            }),
            (None, _) => None,
        }
    }
}

pub fn decode(
    object: &mut Object,
    section: usize,
    landmarks: &[Landmark],
    coverage: &Coverage,
    custom: &[Declared],
) -> Result<Code, Refusal> {
    object.sections[section].relocations.sort_by_key(|relocation| relocation.offset);
    let units = units(object, section, landmarks, coverage, custom)?;
    Ok(Code { section, units, boot: None, main: None })
}

fn units(
    object: &Object,
    index: usize,
    landmarks: &[Landmark],
    coverage: &Coverage,
    custom: &[Declared],
) -> Result<Vec<Unit>, Refusal> {
    let section = &object.sections[index];
    let size = section.data.len() as u32;
    let mut dialect = Dialect::of(object.isa(), object.architecture().as_deref());
    let mut units: Vec<Unit> = Vec::with_capacity(section.data.len() / 3);
    let (mut offset, mut relocation, mut ahead) = (0, 0, landmarks.iter().peekable());
    let (mut is_marked_data, mut object_end, mut is_reached) = (false, 0, false);
    while offset < size {
        while let Some(landmark) = ahead.next_if(|landmark| landmark.offset <= offset) {
            let symbol = &object.symbols[landmark.symbol];
            match symbol.name.get(..2) {
                Some("$d") => is_marked_data = true,
                Some("$x") => {
                    is_marked_data = false;
                    if let Some(named) = symbol.name.get(2..).filter(|rest| rest.starts_with("rv"))
                    {
                        dialect = Dialect::of(Isa::of(object.xlen, Some(named)), Some(named));
                    }
                }
                _ if symbol.kind == elf::STT_OBJECT => {
                    object_end = symbol.value.saturating_add(symbol.size)
                }
                _ => is_reached |= symbol.kind == elf::STT_FUNC,
            }
        }
        let from_here = &section.relocations[relocation..];
        let mut here = from_here.iter().take_while(|each| each.offset == offset);
        let padding = here.clone().find(|each| each.kind == elf::R_RISCV_ALIGN && each.addend > 0);
        let bytes = &section.data[offset as usize..];
        let (kind, length) = if let Some(padding) = padding {
            let length = padding.addend.min((size - offset).into()) as u32;
            (Kind::Alignment((length + 2).next_power_of_two()), length)
        } else if offset < object_end || is_marked_data && !is_reached {
            // Words that control runs into are instructions, whatever the assembler called them.
            let mut end = ahead.peek().map_or(size, |next| next.offset.min(size));
            if offset < object_end {
                end = end.min(object_end);
            }
            let mut within = from_here.iter().take_while(|each| each.offset < end);
            let padding =
                within.find(|each| each.kind == elf::R_RISCV_ALIGN && each.offset > offset);
            (Kind::Data, padding.map_or(end, |padding| padding.offset) - offset)
        } else if bytes.starts_with(SEMIHOSTING_CALL.map(u32::to_le_bytes).as_flattened()) {
            (Kind::Semihosting, 12)
        } else if let Some(custom) = Custom::decode(custom, bytes) {
            (Kind::Custom(custom), 4)
        } else {
            let is_pair = here.any(Relocation::is_call);
            dialect.read(bytes, is_pair).map_err(|reason| Refusal { offset, reason })?
        };
        let count = from_here.iter().take_while(|each| each.offset < offset + length).count();
        let source = match () {
            _ if coverage.is_woven(index, offset) => Source::Woven,
            _ if coverage.is_inline_assembly(index, offset) => Source::InlineAssembly,
            _ => Source::Foreign,
        };
        let relocations = relocation..relocation + count;
        let unit = Unit {
            offset,
            length,
            kind,
            source,
            relocations,
            is_expanded: false,
            is_dropped: false,
        };
        match unit.instruction().and_then(|each| each.expansion(object.xlen)) {
            Some(parts) => units.extend(parts.into_iter().map(|part| Unit {
                kind: Kind::Single(part),
                is_expanded: true,
                ..unit.clone()
            })),
            None => units.push(unit),
        }
        if let Some(unit) = units.last().filter(|_| !matches!(kind, Kind::Alignment(_))) {
            let is_padding = |each: Instruction| each.op == Op::Addi && each.rd == Register::ZERO;
            is_reached = match unit.instruction() {
                Some(each) if is_padding(each) => is_reached,
                Some(each) if each.op == Op::Unimp => false,
                _ => unit.falls_through() && !unit.is_call(),
            };
        }
        (offset, relocation) = (offset + length, relocation + count);
    }
    Ok(units)
}

fn instruction(bytes: &[u8], is_pair: bool, isa: Isa) -> Option<(Kind, u32)> {
    let (first, length) = memloom_riscv::decode(bytes, isa)?;
    if !is_pair {
        return Some((Kind::Single(first), length));
    }
    let (second, 4) = memloom_riscv::decode(bytes.get(4..)?, isa)? else { return None };
    let is_whole = first.op == Op::Auipc && second.op == Op::Jalr;
    is_whole.then_some((Kind::Pair { scratch: first.rd, link: second.rd }, 8))
}

/// What tells `c.fsdsp` from the instructions of Zcmp, which have its encodings.
#[derive(Clone, Copy)]
struct Dialect {
    isa: Isa,
    /// The architecture has neither, so the source must have turned one of them on.
    is_ambiguous: bool,
}

impl Dialect {
    fn of(isa: Isa, architecture: Option<&str>) -> Self {
        let lacks_double = |architecture| !named_extensions(architecture).any(|name| name == "d");
        Self { isa, is_ambiguous: !isa.has_zcmp && architecture.is_some_and(lacks_double) }
    }

    fn read(self, bytes: &[u8], is_pair: bool) -> Result<(Kind, u32), String> {
        match instruction(bytes, is_pair, self.isa) {
            Some((Kind::Single(Instruction { op: Op::Fsd, rs1: Register::SP, .. }), 2))
                if self.is_ambiguous =>
            {
                Err(format!(
                    "{} belongs to D or to Zcmp; name the one that is meant in -march",
                    digits(bytes)
                ))
            }
            Some(decoded) => Ok(decoded),
            None if is_vector(bytes) => Err(format!(
                "{} is a vector instruction; compile without `v` in -march",
                digits(bytes)
            )),
            None => Err(format!("{} is not an instruction that memloom knows", digits(bytes))),
        }
    }
}

fn is_vector(bytes: &[u8]) -> bool {
    const LOAD_FLOAT: u8 = 0x07;
    const STORE_FLOAT: u8 = 0x27;
    const VECTOR_OPERATION: u8 = 0x57;
    let &[low, high, ..] = bytes else { return false };
    let width = high >> 4 & 7;
    matches!((low & 0x7f, width), (VECTOR_OPERATION, _) | (LOAD_FLOAT | STORE_FLOAT, 0 | 5..))
}

fn digits(bytes: &[u8]) -> String {
    let length = if bytes[0] & 3 == 3 { 4 } else { 2 };
    let digits = bytes.iter().take(length).rev().map(|byte| format!("{byte:02x}"));
    format!("0x{}", digits.collect::<String>())
}
