//! Range lists and location lists of DWARF 2 to 5, and `.debug_aranges`.

#![expect(non_upper_case_globals, reason = "the DWARF standard's spelling")]

use std::collections::HashSet;

use gimli::constants::*;

use super::cursor::{Cursor, Source, Value, Width};
use super::plan::{Piece, Plan};
use crate::Error;
use crate::moves::Place;

pub fn follow_address_ranges(mut section: Cursor, plan: &mut Plan) -> Result<(), Error> {
    while !section.is_empty() {
        let mut unit = plan.follow_unit(&mut section)?;
        unit.skip(12)?; // The header, padded to the size of a range.
        while !unit.is_empty() {
            let start = unit.address_field()?.address();
            plan.follow_word(&unit.address_field()?, start);
        }
    }
    Ok(())
}

pub fn follow_lengths(mut section: Cursor, plan: &mut Plan) -> Result<(), Error> {
    while !section.is_empty() {
        plan.follow_unit(&mut section)?;
    }
    Ok(())
}

/// What a compilation unit contributes to the meaning of its addresses.
#[derive(Clone, Copy, Default)]
pub struct Bases {
    /// The unit's `DW_AT_low_pc`, from which its lists count at first.
    pub code: Option<Place>,
    /// The unit's part of `.debug_addr`.
    pub addresses: Option<Place>,
}

impl Bases {
    pub fn indexed_address(&self, source: &Source, index: u32) -> Result<Option<Place>, Error> {
        let complaint = || Error::Damaged("a unit has address indices but no table".to_owned());
        let offset = index.wrapping_mul(source.object.xlen.bytes().into());
        let entry = self.addresses.ok_or_else(complaint)?.plus(offset);
        Ok(source.at(entry).address_field()?.address())
    }
}

/// Follows each list entry once, although lists are shared, and one may be the tail of another.
#[derive(Default)]
pub struct Lists {
    seen: HashSet<Place>,
}

impl Lists {
    /// Follows a DWARF 5 table of offsets, and the lists that it names.
    pub fn follow_table(
        &mut self,
        mut table: Cursor,
        bases: Bases,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let start = table.place;
        let count_place = start.plus(4u32.wrapping_neg());
        if !self.seen.insert(count_place) {
            return Ok(());
        }
        for _ in 0..table.source.at(count_place).integer(4)? {
            let (field, offset) = table.number(Width::Word)?;
            plan.follow_span(&field, start, start.plus(offset));
            self.follow(table.source.at(start.plus(offset)), bases, plan)?;
        }
        Ok(())
    }

    /// Does nothing unless `list` is in a section of lists.
    pub fn follow(
        &mut self,
        mut list: Cursor,
        mut bases: Bases,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (follow_entry, has_locations): (FollowEntry, bool) = match list.section_name() {
            ".debug_ranges" => (follow_pair, false),
            ".debug_loc" => (follow_pair, true),
            ".debug_rnglists" => (follow_tagged_entry, false),
            ".debug_loclists" => (follow_tagged_entry, true),
            _ => return Ok(()),
        };
        while self.seen.insert(list.place)
            && follow_entry(&mut list, has_locations, &mut bases, plan)?
        {}
        Ok(())
    }
}

/// Returns whether the list goes on.
type FollowEntry = fn(&mut Cursor, bool, &mut Bases, &mut Plan) -> Result<bool, Error>;

/// An entry before DWARF 5: two addresses.
fn follow_pair(
    list: &mut Cursor,
    has_locations: bool,
    bases: &mut Bases,
    plan: &mut Plan,
) -> Result<bool, Error> {
    let (start, end) = (list.address_field()?, list.address_field()?);
    match (start.value, end.value) {
        (Value::Constant(0), Value::Constant(0)) => return Ok(false),
        (Value::Constant(u32::MAX), _) => bases.code = end.address(),
        _ => {
            plan.follow_word(&start, bases.code);
            plan.follow_word(&end, bases.code);
            if has_locations {
                let size = list.integer(2)?;
                list.skip(size)?;
            }
        }
    }
    Ok(true)
}

/// An entry of DWARF 5. Its distances are LEB128, so it is replaced by one with two addresses.
fn follow_tagged_entry(
    list: &mut Cursor,
    has_locations: bool,
    bases: &mut Bases,
    plan: &mut Plan,
) -> Result<bool, Error> {
    let entry = list.place;
    let tag = list.byte()?;
    // Range lists number their entries alike, except that they have no default location.
    let lacks_default = u8::from(!has_locations);
    let kind =
        if tag < DW_LLE_default_location.0 { tag } else { tag.saturating_add(lacks_default) };
    let range = match DwLle(kind) {
        DW_LLE_end_of_list => return Ok(false),
        DW_LLE_base_addressx => {
            bases.code = bases.indexed_address(list.source, list.leb128()?)?;
            return Ok(true);
        }
        DW_LLE_base_address => {
            bases.code = list.address_field()?.address();
            return Ok(true);
        }
        DW_LLE_GNU_view_pair if has_locations => {
            list.leb128()?;
            list.leb128()?;
            return Ok(true);
        }
        DW_LLE_default_location => None,
        DW_LLE_startx_endx => {
            list.leb128()?;
            list.leb128()?;
            None
        }
        DW_LLE_start_end => {
            list.skip(2 * list.address_size())?;
            None
        }
        DW_LLE_offset_pair => {
            let (_, start) = list.number(Width::Leb128)?;
            let (_, end) = list.number(Width::Leb128)?;
            bases.code.map(|base| (base.plus(start), base.plus(end)))
        }
        kind @ (DW_LLE_startx_length | DW_LLE_start_length) => {
            let start = match kind {
                DW_LLE_startx_length => bases.indexed_address(list.source, list.leb128()?)?,
                _ => list.address_field()?.address(),
            };
            let (_, length) = list.number(Width::Leb128)?;
            start.map(|start| (start, start.plus(length)))
        }
        _ => return Err(list.unsupported(&format!("a list entry of kind {tag:#x}"))),
    };
    if let Some((start, end)) = range.filter(|(start, _)| plan.is_moved(start)) {
        let tag = Piece::Byte(DW_LLE_start_end.0 - lacks_default);
        let pieces = [tag, Piece::Address(plan.xlen, start), Piece::Address(plan.xlen, end)];
        plan.replace(entry.section, entry.offset..list.place.offset, &pieces);
    }
    if has_locations {
        list.block()?;
    }
    Ok(true)
}
