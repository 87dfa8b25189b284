//! Cuts a code section into units: instructions, groups that must stay whole, and data.

use super::Refusal;
use super::records::Coverage;
use crate::elf::{Object, Relocation};
use crate::moves::Place;
use memloom_riscv::{Format, Instruction, Isa, Op, Register, SEMIHOSTING_CALL};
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
    Data,
    /// Padding that the linker trims, up to a multiple of this.
    Alignment(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Woven,
    InlineAssembly,
    Foreign,
}

pub struct Unit {
    pub offset: u32,
    pub length: u32,
    pub kind: Kind,
    pub source: Source,
    /// Indices into the section's relocations.
    pub relocations: Range<usize>,
}

pub struct Code {
    pub section: usize,
    pub units: Vec<Unit>,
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

impl Unit {
    pub fn instruction(&self) -> Option<Instruction> {
        if let Kind::Single(instruction) = self.kind { Some(instruction) } else { None }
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
            self.instruction().is_some_and(|instruction| instruction.op.memory().is_some());
        self.source != Source::Woven && (is_access || self.kind == Kind::Semihosting)
            || self.sets_gp()
    }
}

impl Code {
    pub fn needs_weaving(&self) -> bool {
        self.units.iter().any(Unit::needs_weaving)
    }

    pub fn unit_at(&self, offset: u32) -> Option<usize> {
        self.units.binary_search_by_key(&offset, |unit| unit.offset).ok()
    }

    /// The one that gives a unit's operand, as opposed to permitting relaxation.
    pub fn relocation<'a>(&self, object: &'a Object, unit: &Unit) -> Option<&'a Relocation> {
        let relocations = &object.sections[self.section].relocations[unit.relocations.clone()];
        relocations.iter().find(|each| !matches!(each.kind, elf::R_RISCV_RELAX | elf::R_RISCV_NONE))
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
) -> Result<Code, Refusal> {
    let cut = |object: &mut Object| {
        object.sections[section].relocations.sort_by_key(|relocation| relocation.offset);
        units(object, section, landmarks, coverage).map(|units| Code { section, units })
    };
    let code = cut(object)?;
    if code.needs_weaving() && relocate_folded_distances(object, &code)? {
        cut(object)
    } else {
        Ok(code)
    }
}

fn units(
    object: &Object,
    index: usize,
    landmarks: &[Landmark],
    coverage: &Coverage,
) -> Result<Vec<Unit>, Refusal> {
    let section = &object.sections[index];
    let (size, isa) = (section.data.len() as u32, object.isa());
    let mut units: Vec<Unit> = Vec::with_capacity(section.data.len() / 3);
    let (mut offset, mut relocation, mut ahead) = (0, 0, landmarks.iter().peekable());
    let (mut is_marked_data, mut object_end, mut is_reached) = (false, 0, false);
    while offset < size {
        while let Some(landmark) = ahead.next_if(|landmark| landmark.offset <= offset) {
            let symbol = &object.symbols[landmark.symbol];
            match symbol.name.get(..2) {
                Some("$d") => is_marked_data = true,
                Some("$x") => is_marked_data = false,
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
            let length = (padding.addend as u32).min(size - offset);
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
        } else {
            let is_pair =
                here.any(|each| matches!(each.kind, elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT));
            instruction(bytes, is_pair, isa)
                .ok_or_else(|| Refusal { offset, reason: unknown(bytes) })?
        };
        let count = from_here.iter().take_while(|each| each.offset < offset + length).count();
        let source = match () {
            _ if coverage.is_woven(index, offset) => Source::Woven,
            _ if coverage.is_inline_assembly(index, offset) => Source::InlineAssembly,
            _ => Source::Foreign,
        };
        let unit =
            Unit { offset, length, kind, source, relocations: relocation..relocation + count };
        if !matches!(kind, Kind::Alignment(_)) {
            let is_padding = |each: Instruction| each.op == Op::Addi && each.rd == Register::ZERO;
            is_reached = match unit.instruction() {
                Some(each) if is_padding(each) => is_reached,
                Some(each) if each.op == Op::Unimp => false,
                _ => unit.falls_through() && !unit.is_call(),
            };
        }
        units.push(unit);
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

fn unknown(bytes: &[u8]) -> String {
    let length = if bytes[0] & 3 == 3 { 4 } else { 2 };
    let digits: String =
        bytes.iter().take(length).rev().map(|byte| format!("{byte:02x}")).collect();
    format!(
        "0x{digits} is not an instruction of RV32IMAC, and other extensions are not supported yet"
    )
}

/// Without linker relaxation, the assembler itself works out the distances within a section, and
/// leaves no relocation. Gives each `auipc` and its user theirs back. Returns whether it did.
fn relocate_folded_distances(object: &mut Object, code: &Code) -> Result<bool, Refusal> {
    let mut added = Vec::new();
    for (index, unit) in code.units.iter().enumerate() {
        let Some(high) = unit.instruction().filter(|each| each.op == Op::Auipc) else { continue };
        if code.relocation(object, unit).is_some() {
            continue;
        }
        let mut users = Vec::new();
        for later in code.units[index + 1..].iter().take(64) {
            let Some(instruction) = later.instruction() else { break };
            if instruction.reads().any(|register| register == high.rd) {
                users.push((later, instruction));
            }
            if instruction.writes() == Some(high.rd) || later.link().is_some() {
                break;
            }
        }
        let takes_low = |(user, low): &(&Unit, Instruction)| {
            let has_offset =
                low.op == Op::Addi || matches!(low.op.format(), Format::Indexed | Format::Store);
            has_offset
                && low.rs1 == high.rd
                && user.length == 4
                && low.imm == users[0].1.imm
                && code.relocation(object, user).is_none()
        };
        let adds_offset = users.iter().any(|(_, low)| low.imm != 0);
        if high.imm == 0 && !adds_offset {
            // It only reads the pc, which stays right.
            continue;
        }
        let target = users
            .first()
            .map(|(_, low)| unit.offset.wrapping_add_signed(high.imm.wrapping_add(low.imm)));
        let size = object.sections[code.section].data.len() as u32;
        let Some(target) = target.filter(|&target| target <= size && users.iter().all(takes_low))
        else {
            let reason = "it computes an address from the pc and a constant that has no relocation"
                .to_owned();
            return Err(Refusal { offset: unit.offset, reason });
        };
        let mut add = |offset, kind, target| {
            added.push(Relocation {
                offset,
                kind,
                symbol: object.add_label(code.section, target),
                addend: 0,
            });
        };
        if matches!(users[..], [(user, low)] if low.op == Op::Jalr && user.offset == unit.offset + 4)
        {
            add(unit.offset, elf::R_RISCV_CALL_PLT, target);
            continue;
        }
        add(unit.offset, elf::R_RISCV_PCREL_HI20, target);
        for (user, low) in users {
            let is_store = low.op.format() == Format::Store;
            add(
                user.offset,
                if is_store { elf::R_RISCV_PCREL_LO12_S } else { elf::R_RISCV_PCREL_LO12_I },
                unit.offset,
            );
        }
    }
    object.sections[code.section].relocations.extend(&added);
    Ok(!added.is_empty())
}
