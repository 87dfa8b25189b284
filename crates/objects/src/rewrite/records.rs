//! Reads what the compiler recorded in an object, and adds the rewriter's records.

use super::Owner;
use super::decode::{Kind, Source, Unit};
use crate::Error;
use crate::elf::{Object, Relocation, Section};
use crate::moves::Place;
use memloom_records::{Claim, Origin, Record, SITES_SECTION};
use memloom_weaver::RegisterSet;
use object::elf::R_RISCV_32;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// By section and start: a range's end.
type Ranges = BTreeMap<(usize, u32), u32>;

/// Which code the compiler has woven.
#[derive(Default)]
pub struct Coverage {
    woven: Ranges,
    inline_assembly: Ranges,
    /// By the place where a piece of inline assembly ends.
    dead: HashMap<Place, RegisterSet>,
    /// By section.
    sites: HashMap<usize, Vec<Site>>,
    /// By section and start.
    notes: BTreeMap<(usize, u32), Note>,
    /// By the place where a note starts.
    noted_dead: HashMap<Place, RegisterSet>,
    hooked: Ranges,
    unhooked: Ranges,
    borrowing: Ranges,
}

/// What the compiler knew about an access that it left for the link.
pub struct Note {
    end: u32,
    origin: Origin,
    pub flags: u8,
}

/// An access that the compiler wove or left raw.
pub struct Site {
    pub record: Record,
    pub section: usize,
    pub range: Range<u32>,
    /// Where the record is.
    entry: Place,
}

impl Site {
    pub fn clear_range_check(&self, object: &mut Object) {
        let mut record = self.record.clone();
        if let Claim::Encoded { range_checked, optional_check, .. } = &mut record.claim {
            (*range_checked, *optional_check) = (false, false);
        }
        let bytes = record.to_bytes();
        let entry = &mut object.sections[self.entry.section].data[self.entry.offset as usize..];
        entry[..bytes.len()].copy_from_slice(&bytes);
    }

    pub fn move_start(&self, object: &mut Object, offset: u32) {
        let symbol = object.add_label(self.section, offset);
        for relocation in &mut object.sections[self.entry.section].relocations {
            if relocation.offset == self.entry.offset + Record::START_OFFSET {
                (relocation.symbol, relocation.addend) = (symbol, 0);
            }
        }
    }
}

fn contains(ranges: &Ranges, section: usize, offset: u32) -> bool {
    let last = ranges.range((section, 0)..=(section, offset)).next_back();
    last.is_some_and(|(_, &end)| offset < end)
}

impl Coverage {
    pub fn read(object: &Object) -> Result<Self, Error> {
        let mut coverage = Self::default();
        let sections = object.sections.iter().enumerate();
        for (index, section) in sections.filter(|(_, section)| section.name == SITES_SECTION) {
            let mut relocations: Vec<&Relocation> = section.relocations.iter().collect();
            relocations.sort_by_key(|relocation| relocation.offset);
            let place = |offset: u32| {
                let index = relocations.binary_search_by_key(&offset, |each| each.offset).ok()?;
                Place::of(object, relocations[index])
            };
            let records = Record::parse_all(&section.data)
                .map_err(|error| Error::Damaged(error.to_string()))?;
            for (at, record) in records {
                let range = place(at + Record::START_OFFSET).zip(place(at + Record::END_OFFSET));
                // Assembly that leaves for another section takes the rest of its function along.
                let Some((start, end)) = range.filter(|(start, end)| start.section == end.section)
                else {
                    continue;
                };
                let ranges = match record.claim {
                    Claim::Woven => &mut coverage.woven,
                    Claim::InlineAssembly { .. } => &mut coverage.inline_assembly,
                    Claim::Encoded { .. } | Claim::Plain { .. } => {
                        let (section, range) = (start.section, start.offset..end.offset);
                        let entry = Place { section: index, offset: at };
                        let site = Site { record, section, range, entry };
                        coverage.sites.entry(section).or_default().push(site);
                        continue;
                    }
                    Claim::Compiled { is_unhooked: true } => &mut coverage.unhooked,
                    Claim::Compiled { is_unhooked: false } => &mut coverage.hooked,
                    Claim::Borrowing => &mut coverage.borrowing,
                    Claim::Noted { dead, flags } => {
                        *coverage.noted_dead.entry(start).or_default() |= RegisterSet(dead);
                        if start != end {
                            let note = Note { end: end.offset, origin: record.origin, flags };
                            coverage.notes.insert((start.section, start.offset), note);
                        }
                        continue;
                    }
                    Claim::Entry | Claim::Refused { .. } => continue,
                };
                let longest = ranges.entry((start.section, start.offset)).or_default();
                *longest = end.offset.max(*longest);
                if let Claim::InlineAssembly { dead } = record.claim {
                    let known = coverage.dead.entry(end).or_insert(RegisterSet::ALL);
                    *known = *known & RegisterSet(dead);
                }
            }
        }
        Ok(coverage)
    }

    pub fn is_empty(&self) -> bool {
        self.woven.is_empty() && self.notes.is_empty()
    }

    pub fn is_inline_assembly(&self, section: usize, offset: u32) -> bool {
        contains(&self.inline_assembly, section, offset)
    }

    pub fn is_woven(&self, section: usize, offset: u32) -> bool {
        contains(&self.woven, section, offset) && !self.is_inline_assembly(section, offset)
            || contains(&self.borrowing, section, offset)
    }

    pub fn is_compiled(&self, place: Place) -> bool {
        contains(&self.hooked, place.section, place.offset) || self.is_unhooked(place)
    }

    pub fn is_unhooked(&self, place: Place) -> bool {
        contains(&self.unhooked, place.section, place.offset)
    }

    pub fn note(&self, Place { section, offset }: Place) -> Option<&Note> {
        let last = self.notes.range((section, 0)..=(section, offset)).next_back();
        last.map(|(_, note)| note).filter(|note| offset < note.end)
    }

    pub fn noted_dead(&self, place: Place) -> RegisterSet {
        self.noted_dead.get(&place).copied().unwrap_or_default()
    }

    pub fn origin(&self, place: Place, unit: &Unit, owner: Owner) -> Origin {
        match (owner, self.note(place)) {
            (Owner::Library | Owner::Support, _) => Origin::Library,
            (_, Some(note)) => note.origin,
            _ if unit.source != Source::InlineAssembly => Origin::Object,
            // That is how the compiler writes one.
            _ if matches!(unit.kind, Kind::Custom(_)) => Origin::Program,
            _ => Origin::InlineAssembly,
        }
    }

    pub fn sites_in(&self, section: usize) -> impl Iterator<Item = &Site> {
        self.sites.get(&section).into_iter().flatten()
    }

    pub fn dead_at(&self, section: usize, offset: u32) -> Option<RegisterSet> {
        self.dead.get(&Place { section, offset }).copied()
    }
}

pub struct Writer {
    section: usize,
}

impl Writer {
    pub fn new(object: &mut Object) -> Self {
        // One that is tied to other sections would be discarded with them.
        let existing = object.sections.iter().position(|section| {
            section.name == SITES_SECTION && section.group.is_none() && section.link.is_none()
        });
        Self {
            section: existing
                .unwrap_or_else(|| object.add_section(Section::unloaded(SITES_SECTION))),
        }
    }

    pub fn add_whole(&mut self, object: &mut Object, claim: Claim, origin: Origin, section: usize) {
        let ends = [0, object.sections[section].data.len() as u32];
        let range = ends.map(|at| object.add_label(section, at));
        self.add(object, claim, origin, range);
    }

    /// The range is a pair of symbols.
    pub fn add(&mut self, object: &mut Object, claim: Claim, origin: Origin, range: [usize; 2]) {
        let section = &mut object.sections[self.section];
        let at = section.data.len() as u32;
        section.data.extend(Record { start: 0, end: 0, origin, claim }.to_bytes());
        for (field, symbol) in [Record::START_OFFSET, Record::END_OFFSET].into_iter().zip(range) {
            section.relocations.push(Relocation {
                offset: at + field,
                kind: R_RISCV_32,
                symbol,
                addend: 0,
            });
        }
    }
}
