//! Replacements in debug and unwind sections: first noted against the old object, then applied.

use std::collections::BTreeMap;
use std::ops::Range;

use memloom_riscv::Xlen;
use object::elf;

use super::cursor::{Cursor, Field, Value, Width};
use crate::Error;
use crate::elf::{Object, Relocation};
use crate::moves::{Labels, Moves, Place};

#[derive(Clone, Copy)]
pub enum Piece {
    Nothing,
    Byte(u8),
    Word(u32),
    Address(Xlen, Place),
    /// A distance in code, which the linker computes.
    Distance(DistanceField, Place, Place),
    /// A word with the distance between two offsets of the edited section itself.
    Span(u32, u32),
}

/// The fields for which both lld and GNU ld 2.40 compute distances. LEB128 is not among them.
#[derive(Clone, Copy)]
pub enum DistanceField {
    /// The low six bits of this byte.
    Within(u8),
    Byte,
    Half,
    Word,
    Double,
}

impl Piece {
    pub fn size(self) -> u32 {
        match self {
            Piece::Nothing => 0,
            Piece::Byte(_)
            | Piece::Distance(DistanceField::Within(_) | DistanceField::Byte, ..) => 1,
            Piece::Distance(DistanceField::Half, ..) => 2,
            Piece::Distance(DistanceField::Double, ..) | Piece::Address(Xlen::Rv64, _) => 8,
            _ => 4,
        }
    }
}

struct Edit {
    old: Range<u32>,
    new: Piece,
}

pub struct Plan<'a> {
    pub xlen: Xlen,
    moved: &'a BTreeMap<usize, Moves>,
    edits: BTreeMap<usize, Vec<Edit>>,
}

impl<'a> Plan<'a> {
    pub fn new(xlen: Xlen, moved: &'a BTreeMap<usize, Moves>) -> Self {
        Plan { xlen, moved, edits: BTreeMap::new() }
    }

    pub fn is_moved(&self, place: &Place) -> bool {
        self.moved.contains_key(&place.section)
    }

    /// An upper bound on what the linker will find, because relaxation only removes bytes.
    pub fn new_distance(&self, from: Place, to: Place) -> u32 {
        match self.moved.get(&from.section) {
            Some(moves) => moves.distance(from.offset, to.offset),
            None => to.offset.wrapping_sub(from.offset),
        }
    }

    /// Replaces bytes, and drops their relocations. What goes in at an empty range counts as part
    /// of what precedes it.
    pub fn replace(&mut self, section: usize, mut old: Range<u32>, pieces: &[Piece]) {
        let edits = self.edits.entry(section).or_default();
        for &new in pieces {
            edits.push(Edit { old: old.clone(), new });
            old.start = old.end;
        }
    }

    /// Follows a field of four or eight bytes that holds a distance from `base`, if that is in moved code.
    pub fn follow_word(&mut self, field: &Field, base: Option<Place>) {
        if let Some(from) = base.filter(|base| self.is_moved(base))
            && let Some(distance) = field.number()
        {
            let to = from.plus(distance);
            if field.value != (Value::Difference { from, to }) {
                let is_double = field.bytes.len() == 8;
                let width = if is_double { DistanceField::Double } else { DistanceField::Word };
                let piece = Piece::Distance(width, from, to);
                self.replace(field.section, field.bytes.clone(), &[piece]);
            }
        }
    }

    /// Keeps `field` equal to the distance between two places of its own section.
    pub fn follow_span(&mut self, field: &Field, from: Place, to: Place) {
        self.replace(field.section, field.bytes.clone(), &[Piece::Span(from.offset, to.offset)]);
    }

    /// Splits off a unit that starts with its length, and keeps that length right.
    pub fn follow_unit<'c>(&mut self, cursor: &mut Cursor<'c>) -> Result<Cursor<'c>, Error> {
        let (field, length) = cursor.number(Width::Word)?;
        if length == u32::MAX {
            return Err(cursor.unsupported("64-bit DWARF"));
        }
        let unit = cursor.take(length)?;
        self.follow_span(&field, unit.place, unit.end());
        Ok(unit)
    }

    /// Returns the moves within each section whose contents shifted.
    pub fn apply(
        self,
        object: &mut Object,
        labels: &mut Labels,
    ) -> Result<BTreeMap<usize, Moves>, Error> {
        let mut shifted = BTreeMap::new();
        for (section, mut edits) in self.edits {
            edits.sort_by_key(|edit| (edit.old.start, edit.old.end));
            if !edits.is_sorted_by(|left, right| left.old.end <= right.old.start) {
                let name = &object.sections[section].name;
                return Err(Error::Damaged(format!("two entries of {name} overlap")));
            }
            let points = shifts(&edits);
            let has_shifted = !points.is_empty();
            let moves = Moves::new(points);
            rebuild(object, section, &edits, &moves, labels);
            if has_shifted {
                shifted.insert(section, moves);
            }
        }
        Ok(shifted)
    }
}

fn shifts(edits: &[Edit]) -> Vec<(u32, u32)> {
    let mut growth = 0u32;
    let resized = edits.iter().filter(|edit| edit.new.size() as usize != edit.old.len());
    let points = resized.map(|Edit { old, new }| {
        growth = growth.wrapping_add(new.size()).wrapping_sub(old.end - old.start);
        (old.end, old.end.wrapping_add(growth))
    });
    points.collect()
}

fn rebuild(object: &mut Object, index: usize, edits: &[Edit], moves: &Moves, labels: &mut Labels) {
    let old_data = std::mem::take(&mut object.sections[index].data);
    let mut old_relocations = std::mem::take(&mut object.sections[index].relocations);
    old_relocations.sort_by_key(|relocation| relocation.offset);
    let mut data = Vec::with_capacity(old_data.len());
    let mut relocations = Vec::with_capacity(old_relocations.len());
    let mut old_relocations = old_relocations.into_iter().peekable();

    let end = old_data.len() as u32;
    let mut copied = 0;
    for Edit { old, new } in edits.iter().chain([&Edit { old: end..end, new: Piece::Nothing }]) {
        while let Some(relocation) = old_relocations.next_if(|next| next.offset < old.end) {
            if relocation.offset < old.start {
                let offset = data.len() as u32 + (relocation.offset - copied);
                relocations.push(Relocation { offset, ..relocation });
            }
        }
        data.extend_from_slice(&old_data[copied as usize..old.start as usize]);
        copied = old.end;

        let offset = data.len() as u32;
        let mut relocate = |kind, place| {
            let symbol = labels.at(object, place);
            relocations.push(Relocation { offset, kind, symbol, addend: 0 });
        };
        let stored = match *new {
            Piece::Nothing => 0,
            Piece::Byte(byte) => byte.into(),
            Piece::Word(word) => word,
            Piece::Span(from, to) => moves.distance(from, to),
            Piece::Address(xlen, place) => {
                relocate(if xlen == Xlen::Rv64 { elf::R_RISCV_64 } else { elf::R_RISCV_32 }, place);
                0
            }
            Piece::Distance(field, from, to) => {
                let (stored, plus, minus) = match field {
                    DistanceField::Within(byte) => (byte, elf::R_RISCV_SET6, elf::R_RISCV_SUB6),
                    DistanceField::Byte => (0, elf::R_RISCV_SET8, elf::R_RISCV_SUB8),
                    DistanceField::Half => (0, elf::R_RISCV_ADD16, elf::R_RISCV_SUB16),
                    DistanceField::Word => (0, elf::R_RISCV_ADD32, elf::R_RISCV_SUB32),
                    DistanceField::Double => (0, elf::R_RISCV_ADD64, elf::R_RISCV_SUB64),
                };
                relocate(plus, to);
                relocate(minus, from);
                stored.into()
            }
        };
        data.extend_from_slice(&u64::from(stored).to_le_bytes()[..new.size() as usize]);
    }
    object.sections[index].data = data;
    object.sections[index].relocations = relocations;
}
