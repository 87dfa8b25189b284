//! The tags that the compiler recorded for an object's instructions.

use crate::Error;
use crate::elf::Object;
use crate::moves::Place;
use memloom_records::tags::{TAGS_SECTION, Tag, Tagged};
use std::collections::HashMap;

/// By the instruction, and whether they are those of its store.
#[derive(Default)]
pub struct Tags(HashMap<(Place, bool), String>);

impl Tags {
    pub fn read(object: &Object) -> Result<Self, Error> {
        let mut all = Self::default();
        for section in object.sections.iter().filter(|section| section.name == TAGS_SECTION) {
            let relocations: HashMap<u32, _> =
                section.relocations.iter().map(|it| (it.offset, it)).collect();
            let entries = Tagged::parse_all(&section.data)
                .map_err(|error| Error::Damaged(error.to_string()))?;
            for (at, Tagged { loads, stores, tags, .. }) in entries {
                let start = relocations.get(&(at + Tagged::START_OFFSET));
                let Some(place) = start.and_then(|start| Place::of(object, start)) else {
                    continue;
                };
                let directions = loads.then_some(false).into_iter().chain(stores.then_some(true));
                all.0.extend(directions.map(|is_store| ((place, is_store), Tag::join(&tags))));
            }
        }
        Ok(all)
    }

    pub fn of(&self, place: Place, is_store: bool) -> String {
        self.0.get(&(place, is_store)).cloned().unwrap_or_default()
    }
}
