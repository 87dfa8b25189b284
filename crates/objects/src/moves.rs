//! Keeps everything that refers to code right when the code moves.
//!
//! A reference is either a symbol plus an addend, which this module follows, or a number in debug
//! or unwind data, which `debug` first turns into symbols. That makes those sections grow, so
//! references into them are followed in the same way.

use std::collections::{BTreeMap, HashMap};

use object::elf;

use crate::elf::{Object, Relocation};
use crate::{Error, debug};

/// Maps the old offsets of one section to its new ones.
#[derive(Clone, Debug)]
pub struct Moves {
    points: Vec<(u32, u32)>,
}

impl Moves {
    /// Takes sorted (old, new) pairs: one for each instruction or run of data, and one for the end.
    pub fn new(points: Vec<(u32, u32)>) -> Self {
        debug_assert!(points.is_sorted_by(|left, right| left.0 <= right.0 && left.1 <= right.1));
        Moves { points }
    }

    /// An offset between two points keeps its distance from the earlier, but never passes the later.
    pub fn map(&self, old: u32) -> u32 {
        let (earlier, later) = self.points.split_at(self.points.partition_point(|at| at.0 <= old));
        let (old_point, new_point) = earlier.last().copied().unwrap_or_default();
        let limit = later.first().map_or(u32::MAX, |point| point.1);
        new_point.saturating_add(old - old_point).min(limit)
    }

    /// The new distance between two old offsets.
    pub(crate) fn distance(&self, from: u32, to: u32) -> u32 {
        self.map(to).wrapping_sub(self.map(from))
    }
}

/// Updates symbols, the targets of relocations, and debug and unwind data for code that is about to
/// move. `object` still has its old code, whose bytes and relocation offsets the caller replaces
/// afterwards. After an error the object is of no use.
///
/// A relocation that reaches into moved code through an addend gets a label instead, so that it
/// also survives linker relaxation.
pub fn follow_moves(object: &mut Object, moved: &BTreeMap<usize, Moves>) -> Result<(), Error> {
    if moved.is_empty() {
        return Ok(());
    }
    let mut labels = Labels::default();
    let grown = debug::relocate_distances(object, moved, &mut labels)?;
    let mut moves_by_section = vec![None; object.sections.len()];
    for (&section, moves) in moved.iter().chain(&grown) {
        moves_by_section[section] = Some(moves);
    }

    for section in 0..object.sections.len() {
        let mut relocations = std::mem::take(&mut object.sections[section].relocations);
        let holds_locations = object.sections[section].name.starts_with(".debug_loc");
        for relocation in &mut relocations {
            let Some(target) = Place::of(object, relocation) else { continue };
            let Some(moves) = moves_by_section[target.section] else { continue };
            if holds_locations && target.offset % 2 == 1 && moved.contains_key(&target.section) {
                // GCC changes a location one byte before a return address, where debuggers look up a
                // caller's variables. That byte has to stay with the instruction after it.
                relocation.symbol = labels.at(object, target.plus(1));
                relocation.addend = -1;
            } else {
                retarget(object, relocation, target, moves, &mut labels);
            }
        }
        object.sections[section].relocations = relocations;
    }

    for symbol in &mut object.symbols {
        if let Some(moves) = symbol.section.and_then(|section| moves_by_section[section])
            && symbol.kind != elf::STT_SECTION
        {
            if symbol.size != 0 {
                symbol.size =
                    moves.distance(symbol.value, symbol.value.saturating_add(symbol.size));
            }
            symbol.value = moves.map(symbol.value);
        }
    }
    Ok(())
}

fn retarget(
    object: &mut Object,
    relocation: &mut Relocation,
    target: Place,
    moves: &Moves,
    labels: &mut Labels,
) {
    let symbol = &object.symbols[relocation.symbol];
    let section = &object.sections[target.section];
    let names_section = symbol.kind == elf::STT_SECTION;
    // Here the symbol finds the `auipc`, and the addend belongs to that instruction's target.
    let is_low_part =
        matches!(relocation.kind, elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S);
    let lies_before_section = i64::from(symbol.value) + relocation.addend < 0;
    if lies_before_section || !names_section && (relocation.addend == 0 || is_low_part) {
        return;
    }
    // A label would keep meaning this definition after the linker has chosen another.
    let may_be_replaced =
        symbol.bind == elf::STB_WEAK || symbol.bind != elf::STB_LOCAL && section.group.is_some();
    if section.is_code() && !may_be_replaced && target.offset as usize <= section.data.len() {
        relocation.symbol = labels.at(object, target);
        relocation.addend = 0;
    } else if names_section {
        relocation.addend = moves.map(target.offset).into();
    } else {
        relocation.addend = (moves.distance(symbol.value, target.offset) as i32).into();
    }
}

/// An offset in a section, before anything has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub section: usize,
    pub offset: u32,
}

impl Place {
    /// What a relocation points at, if this object defines it.
    pub fn of(object: &Object, relocation: &Relocation) -> Option<Place> {
        let symbol = &object.symbols[relocation.symbol];
        let offset = symbol.value.wrapping_add_signed(relocation.addend.try_into().ok()?);
        Some(Place { section: symbol.section?, offset })
    }

    pub fn plus(self, distance: u32) -> Place {
        Place { offset: self.offset.wrapping_add(distance), ..self }
    }
}

/// Labels made at old offsets, which then move with all other symbols.
#[derive(Default)]
pub(crate) struct Labels(HashMap<Place, usize>);

impl Labels {
    pub fn at(&mut self, object: &mut Object, place: Place) -> usize {
        *self.0.entry(place).or_insert_with(|| object.add_label(place.section, place.offset))
    }
}
