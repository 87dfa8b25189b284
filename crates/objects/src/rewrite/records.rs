//! Reads what the compiler recorded in an object, and adds the rewriter's records.

use crate::Error;
use crate::elf::{Object, Relocation, Section};
use crate::moves::Place;
use memloom_records::{Claim, Origin, Record, SITES_SECTION};
use memloom_weaver::RegisterSet;
use object::elf::R_RISCV_32;
use std::collections::{BTreeMap, HashMap};

/// By section and start: a range's end.
type Ranges = BTreeMap<(usize, u32), u32>;

/// Which code the compiler has woven.
#[derive(Default)]
pub struct Coverage {
    woven: Ranges,
    inline_assembly: Ranges,
    /// By the place where a piece of inline assembly ends.
    dead: HashMap<Place, RegisterSet>,
}

fn contains(ranges: &Ranges, section: usize, offset: u32) -> bool {
    let last = ranges.range((section, 0)..=(section, offset)).next_back();
    last.is_some_and(|(_, &end)| offset < end)
}

impl Coverage {
    pub fn read(object: &Object) -> Result<Self, Error> {
        let mut coverage = Self::default();
        for section in object.sections.iter().filter(|section| section.name == SITES_SECTION) {
            let mut relocations: Vec<&Relocation> = section.relocations.iter().collect();
            relocations.sort_by_key(|relocation| relocation.offset);
            let place = |offset: u32| {
                let index = relocations.binary_search_by_key(&offset, |each| each.offset).ok()?;
                Place::of(object, relocations[index])
            };
            let records = Record::parse_all(&section.data)
                .map_err(|error| Error::Damaged(error.to_string()))?;
            for (at, record) in records {
                let ranges = match record.claim {
                    Claim::Woven => &mut coverage.woven,
                    Claim::InlineAssembly { .. } => &mut coverage.inline_assembly,
                    _ => continue,
                };
                let range = place(at + Record::START_OFFSET).zip(place(at + Record::END_OFFSET));
                // Assembly that leaves for another section takes the rest of its function along.
                let Some((start, end)) = range.filter(|(start, end)| start.section == end.section)
                else {
                    continue;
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
        self.woven.is_empty()
    }

    pub fn is_inline_assembly(&self, section: usize, offset: u32) -> bool {
        contains(&self.inline_assembly, section, offset)
    }

    pub fn is_woven(&self, section: usize, offset: u32) -> bool {
        contains(&self.woven, section, offset) && !self.is_inline_assembly(section, offset)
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
        let existing = object.section_named(SITES_SECTION);
        Self {
            section: existing
                .unwrap_or_else(|| object.add_section(Section::unloaded(SITES_SECTION))),
        }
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
