//! `.debug_frame` and `.eh_frame`, and the call-site tables that the latter points to.

#![expect(non_upper_case_globals, reason = "the DWARF standard's spelling")]

use std::collections::HashMap;

use gimli::constants::*;

use super::cursor::{Cursor, Value, Width};
use super::plan::{DistanceField, Piece, Plan};
use crate::Error;
use crate::moves::Place;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Debug,
    Exceptions,
}

pub fn follow_entries(mut section: Cursor, format: Format, plan: &mut Plan) -> Result<(), Error> {
    let mut common_entries = HashMap::new();
    while !section.is_empty() {
        let start = section.place;
        let mut entry = plan.follow_unit(&mut section)?;
        if entry.is_empty() {
            continue;
        }
        let pointer_place = entry.place;
        let pointer = entry.field(Width::Word)?;
        let common_place = match (format, pointer.number()) {
            (Format::Debug, Some(u32::MAX)) | (Format::Exceptions, Some(0)) => {
                common_entries.insert(start, CommonEntry::parse(entry)?);
                continue;
            }
            (Format::Debug, _) => pointer.address(),
            (Format::Exceptions, distance) => distance.map(|distance| {
                let common_place = pointer_place.plus(distance.wrapping_neg());
                plan.follow_span(&pointer, common_place, pointer_place);
                common_place
            }),
        };
        let common = common_place.and_then(|place| common_entries.get(&place));
        let common = common.ok_or_else(|| entry.damaged("no earlier CIE belongs to the FDE"))?;
        follow_function(entry, common, plan)?;
    }
    Ok(())
}

/// What a CIE says about the layout of its FDEs.
#[derive(Default)]
struct CommonEntry {
    has_augmentation_data: bool,
    /// Without one, it is as wide as an address.
    code_pointer: Option<Width>,
    call_sites_pointer: Option<Width>,
}

impl CommonEntry {
    fn parse(mut entry: Cursor) -> Result<Self, Error> {
        let version = entry.byte()?;
        let augmentation = entry.string()?;
        if version >= 4 {
            entry.skip(2)?; // The sizes of addresses and segment selectors.
        }
        if entry.leb128()? != 1 {
            return Err(entry.unsupported("a code alignment factor other than 1"));
        }
        let mut common = CommonEntry::default();
        let letters = match augmentation {
            [] => return Ok(common),
            [b'z', letters @ ..] => letters,
            _ => return Err(entry.unsupported("an augmentation that does not start with z")),
        };
        common.has_augmentation_data = true;
        entry.leb128()?; // The data alignment factor.
        entry.field(if version == 1 { Width::Byte } else { Width::Leb128 })?; // The return address.
        let mut data = entry.block()?;
        for letter in letters {
            match letter {
                b'L' => common.call_sites_pointer = read_encoding(&mut data)?,
                b'R' => common.code_pointer = read_encoding(&mut data)?,
                b'P' => {
                    if let Some(width) = read_encoding(&mut data)? {
                        data.field(width)?;
                    }
                }
                b'S' => {}
                _ => return Err(entry.unsupported("an unknown augmentation")),
            }
        }
        Ok(common)
    }
}

/// The width of the pointer that an encoding describes, if that is present.
fn read_encoding(cursor: &mut Cursor) -> Result<Option<Width>, Error> {
    let encoding = DwEhPe(cursor.byte()?);
    match encoding.format() {
        _ if encoding == DW_EH_PE_omit => Ok(None),
        DW_EH_PE_absptr => Ok(Some(cursor.address_width())),
        DW_EH_PE_udata4 | DW_EH_PE_sdata4 => Ok(Some(Width::Word)),
        DW_EH_PE_udata8 | DW_EH_PE_sdata8 => Ok(Some(Width::Double)),
        _ => Err(cursor.unsupported("an exception table whose entries are not 4 or 8 bytes wide")),
    }
}

fn follow_function(mut entry: Cursor, common: &CommonEntry, plan: &mut Plan) -> Result<(), Error> {
    let pointer = common.code_pointer.unwrap_or(entry.address_width());
    let start = entry.field(pointer)?.address();
    let Some(start) = start.filter(|start| plan.is_moved(start)) else { return Ok(()) };
    plan.follow_word(&entry.field(pointer)?, Some(start));
    if common.has_augmentation_data {
        let mut data = entry.block()?;
        if let Some(width) = common.call_sites_pointer
            && let Some(table) = data.field(width)?.address()
        {
            follow_call_sites(entry.source.at(table), start, plan)?;
        }
    }

    let section = entry.place.section;
    let mut location = start;
    let mut growth = 0u32;
    while !entry.is_empty() {
        let first_byte = entry.place.offset;
        let (width, opcode_size) = match DwCfa(entry.clone().byte()?) {
            DwCfa(opcode) if opcode & 0xc0 == DW_CFA_advance_loc.0 => (Width::Six, 0),
            DW_CFA_advance_loc1 => (Width::Byte, 1),
            DW_CFA_advance_loc2 => (Width::Half, 1),
            DW_CFA_advance_loc4 => (Width::Word, 1),
            _ => {
                skip_rule(&mut entry)?;
                continue;
            }
        };
        entry.skip(opcode_size)?;
        let (field, distance) = entry.number(width)?;
        let (from, to) = (location, location.plus(distance));
        location = to;
        let (new_width, pieces) = advance(from, to, plan);
        if new_width != width || field.value != (Value::Difference { from, to }) {
            let size: u32 = pieces.iter().map(|piece| piece.size()).sum();
            growth = growth.wrapping_add(size).wrapping_sub(field.bytes.end - first_byte);
            plan.replace(section, first_byte..field.bytes.end, &pieces);
        }
    }
    // The next entry must stay aligned.
    let missing = growth.wrapping_neg() % entry.address_size();
    let padding = &[Piece::Byte(DW_CFA_nop.0); 7][..missing as usize];
    plan.replace(section, entry.place.offset..entry.place.offset, padding);
    Ok(())
}

/// The shortest instruction that advances this far.
fn advance(from: Place, to: Place, plan: &Plan) -> (Width, [Piece; 2]) {
    let opcode = |opcode: DwCfa| Piece::Byte(opcode.0);
    let (width, opcode, field) = match plan.new_distance(from, to) {
        0..0x40 => (Width::Six, Piece::Nothing, DistanceField::Within(DW_CFA_advance_loc.0)),
        0x40..0x100 => (Width::Byte, opcode(DW_CFA_advance_loc1), DistanceField::Byte),
        0x100..0x1_0000 => (Width::Half, opcode(DW_CFA_advance_loc2), DistanceField::Half),
        _ => (Width::Word, opcode(DW_CFA_advance_loc4), DistanceField::Word),
    };
    (width, [opcode, Piece::Distance(field, from, to)])
}

fn skip_rule(entry: &mut Cursor) -> Result<(), Error> {
    let opcode = entry.byte()?;
    // Opcodes with one of the two high bits set hold a register in the other six.
    let (numbers, has_expression) = match DwCfa(if opcode < 0x40 { opcode } else { opcode & 0xc0 })
    {
        DW_CFA_nop | DW_CFA_restore | DW_CFA_remember_state | DW_CFA_restore_state => (0, false),
        DW_CFA_offset
        | DW_CFA_restore_extended
        | DW_CFA_undefined
        | DW_CFA_same_value
        | DW_CFA_def_cfa_register
        | DW_CFA_def_cfa_offset
        | DW_CFA_def_cfa_offset_sf
        | DW_CFA_GNU_args_size => (1, false),
        DW_CFA_offset_extended
        | DW_CFA_offset_extended_sf
        | DW_CFA_register
        | DW_CFA_def_cfa
        | DW_CFA_def_cfa_sf
        | DW_CFA_val_offset
        | DW_CFA_val_offset_sf
        | DW_CFA_GNU_negative_offset_extended => (2, false),
        DW_CFA_def_cfa_expression => (0, true),
        DW_CFA_expression | DW_CFA_val_expression => (1, true),
        _ => return Err(entry.unsupported(&format!("the call frame instruction {opcode:#x}"))),
    };
    for _ in 0..numbers {
        entry.leb128()?;
    }
    if has_expression {
        entry.block()?;
    }
    Ok(())
}

/// The part of `.gcc_except_table` that says where each call's exceptions land.
fn follow_call_sites(mut table: Cursor, function: Place, plan: &mut Plan) -> Result<(), Error> {
    if read_encoding(&mut table)?.is_some() {
        return Err(table.unsupported("a landing pad outside its function's section"));
    }
    if DwEhPe(table.byte()?) != DW_EH_PE_omit {
        table.leb128()?; // Where the types are.
    }
    let width = read_encoding(&mut table)?.unwrap_or(Width::Word);
    let (_, size) = table.number(Width::Leb128)?;
    let mut sites = table.take(size)?;
    while !sites.is_empty() {
        let (start, offset) = sites.number(width)?;
        plan.follow_word(&start, Some(function));
        plan.follow_word(&sites.field(width)?, Some(function.plus(offset)));
        let landing_pad = sites.field(width)?;
        if landing_pad.value != Value::Constant(0) {
            plan.follow_word(&landing_pad, Some(function));
        }
        sites.leb128()?; // The action.
    }
    Ok(())
}
