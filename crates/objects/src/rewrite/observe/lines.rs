//! Source lines of a relocatable object, from its debug information.

use crate::elf::{Object, Section};
use crate::moves::Place;
use gimli::{AttributeValue, EndianSlice, LittleEndian, SectionId, UnitOffset, UnitRef};
use object::elf;
use std::collections::HashMap;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The debug sections as a link would leave them that gave each section addresses of its own.
pub struct Linked {
    addresses: Vec<u64>,
    sections: HashMap<String, Vec<u8>>,
}

pub struct Lines<'a> {
    linked: &'a Linked,
    context: addr2line::Context<Reader<'a>>,
}

#[derive(Default)]
pub struct Line {
    pub file: Option<String>,
    pub function: Option<String>,
    pub line: u32,
    pub column: u32,
}

impl Linked {
    pub fn of(object: &Object) -> Self {
        // Readers take address zero for code that the linker has dropped.
        let mut next = 0x1000;
        let place = |section: &Section| {
            let start = next;
            next += if section.is_code() { section.data.len() as u64 + 16 } else { 0 };
            if section.is_code() { start } else { 0 }
        };
        let addresses: Vec<u64> = object.sections.iter().map(place).collect();
        let is_wanted = |section: &&Section| {
            let name = &section.name;
            name.starts_with(".debug_")
                && !name.starts_with(".debug_loc")
                && section.group.is_none()
        };
        let sections = object.sections.iter().filter(is_wanted);
        let sections = sections.map(|it| (it.name.clone(), relocated(object, it, &addresses)));
        Self { sections: sections.collect(), addresses }
    }

    /// `None` if the debug information cannot be read. The accesses are reported all the same.
    pub fn lines(&self) -> Option<Lines<'_>> {
        let section = |id: SectionId| {
            let data = self.sections.get(id.name()).map_or(&[][..], Vec::as_slice);
            Ok::<_, gimli::Error>(EndianSlice::new(data, LittleEndian))
        };
        let context = gimli::Dwarf::load(section).and_then(addr2line::Context::from_dwarf).ok()?;
        Some(Lines { linked: self, context })
    }
}

fn relocated(object: &Object, section: &Section, addresses: &[u64]) -> Vec<u8> {
    let mut data = section.data.clone();
    for relocation in &section.relocations {
        let symbol = &object.symbols[relocation.symbol];
        let start = symbol.section.map_or(0, |section| addresses[section]);
        let value = (start + u64::from(symbol.value)).wrapping_add_signed(relocation.addend);
        let Some(field) = data.get_mut(relocation.offset as usize..) else { continue };
        // A field is some bytes, of each of which it has the lowest bits.
        let leb128 = || (field.iter().take_while(|&&byte| byte >= 0x80).count() + 1, 7);
        let (length, bits) = match relocation.kind {
            elf::R_RISCV_SET6 | elf::R_RISCV_SUB6 => (1, 6),
            elf::R_RISCV_SET8 | elf::R_RISCV_ADD8 | elf::R_RISCV_SUB8 => (1, 8),
            elf::R_RISCV_SET16 | elf::R_RISCV_ADD16 | elf::R_RISCV_SUB16 => (2, 8),
            elf::R_RISCV_32 | elf::R_RISCV_SET32 | elf::R_RISCV_ADD32 | elf::R_RISCV_SUB32 => {
                (4, 8)
            }
            elf::R_RISCV_64 | elf::R_RISCV_ADD64 | elf::R_RISCV_SUB64 => (8, 8),
            elf::R_RISCV_SET_ULEB128 | elf::R_RISCV_SUB_ULEB128 => leb128(),
            _ => continue,
        };
        let Some(field) = field.get_mut(..length) else { continue };
        let mask = (0xffu32 >> (8 - bits)) as u8;
        let old = field.iter().rfold(0u64, |old, &byte| old << bits | u64::from(byte & mask));
        let mut new = match relocation.kind {
            elf::R_RISCV_ADD8 | elf::R_RISCV_ADD16 | elf::R_RISCV_ADD32 | elf::R_RISCV_ADD64 => {
                old.wrapping_add(value)
            }
            elf::R_RISCV_SUB6
            | elf::R_RISCV_SUB8
            | elf::R_RISCV_SUB16
            | elf::R_RISCV_SUB32
            | elf::R_RISCV_SUB64
            | elf::R_RISCV_SUB_ULEB128 => old.wrapping_sub(value),
            _ => value,
        };
        for byte in field {
            *byte = *byte & !mask | new as u8 & mask;
            new >>= bits;
        }
    }
    data
}

impl Lines<'_> {
    pub fn at(&self, place: Place) -> Option<Line> {
        let address = self.linked.addresses[place.section] + u64::from(place.offset);
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut innermost = None;
        // The optimiser gives line zero to what it merges; the call that was inlined still has one.
        while let Ok(Some(frame)) = frames.next() {
            let location = frame.location.as_ref();
            let line = Line {
                file: location.and_then(|it| it.file).map(|file| as_given(unit, file)),
                function: frame.dw_die_offset.and_then(|entry| name(unit, entry)),
                line: location.and_then(|it| it.line).unwrap_or(0),
                column: location.and_then(|it| it.column).unwrap_or(0),
            };
            if line.line != 0 {
                return Some(line);
            }
            innermost.get_or_insert(line);
        }
        innermost
    }
}

/// Without the directory that the compiler ran in.
fn as_given(unit: UnitRef<Reader>, file: &str) -> String {
    let directory = unit.comp_dir.map(|directory| directory.to_string_lossy());
    let relative = directory.and_then(|it| file.strip_prefix(&*it)?.strip_prefix('/'));
    relative.unwrap_or(file).to_owned()
}

/// As in the source, where `addr2line` would give the mangled one.
fn name(unit: UnitRef<Reader>, mut offset: UnitOffset) -> Option<String> {
    // An inlined copy, its original, and that one's declaration.
    for _ in 0..3 {
        let entry = unit.entry(offset).ok()?;
        if let Some(name) = entry.attr_value(gimli::DW_AT_name) {
            return Some(unit.attr_string(name).ok()?.to_string_lossy().into_owned());
        }
        let references = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        match references.into_iter().find_map(|name| entry.attr_value(name))? {
            AttributeValue::UnitRef(next) => offset = next,
            _ => return None,
        }
    }
    None
}
