//! Debug and unwind data, for code that moves.
//!
//! These formats describe code by distances. An assembler folds a distance to a constant when it
//! can, and gives it no more bits than it needs; once the code grows, and relaxation shrinks it
//! again, neither holds. So there is one rule: **every distance in moved code becomes a pair of
//! label relocations, in a field that is wide enough.**
//!
//! Each format's module only finds its fields. It reads them through a `Cursor`, to which a folded
//! and a relocated distance look alike, and notes replacements in a `Plan`. Lengths and offsets
//! within the data are distances too, and the plan recomputes them once it knows what has grown.
//! All other bytes are kept, so that unknown attributes and expressions survive.

mod cursor;
mod foreign;
mod frame;
mod info;
mod line;
mod lists;
mod plan;

use std::collections::BTreeMap;

use crate::Error;
use crate::elf::Object;
use crate::moves::{Labels, Moves};
use cursor::Source;
use plan::Plan;

/// Returns how the contents of the sections that it changed have moved in turn.
pub(crate) fn relocate_distances(
    object: &mut Object,
    moved: &BTreeMap<usize, Moves>,
    labels: &mut Labels,
) -> Result<BTreeMap<usize, Moves>, Error> {
    let source = Source::new(object);
    let mut plan = Plan::new(object.xlen, moved);
    for (index, section) in object.sections.iter().enumerate() {
        let cursor = source.section(index);
        match section.name.as_str() {
            ".debug_info" => info::follow_units(cursor, &mut plan)?,
            ".debug_line" => line::follow_programs(cursor, &mut plan)?,
            ".debug_aranges" => lists::follow_address_ranges(cursor, &mut plan)?,
            ".debug_frame" => frame::follow_entries(cursor, frame::Format::Debug, &mut plan)?,
            ".eh_frame" => frame::follow_entries(cursor, frame::Format::Exceptions, &mut plan)?,
            // The lists themselves are reached from `.debug_info`, which knows their base address.
            ".debug_loclists" | ".debug_rnglists" => lists::follow_lengths(cursor, &mut plan)?,
            _ => foreign::check(cursor, &plan)?,
        }
    }
    plan.apply(object, labels)
}
