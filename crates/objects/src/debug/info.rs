//! `.debug_info`: sizes of code, and the way to the lists.
//!
//! Compilers give sizes a whole word, so their entries stay where they are. The GNU assembler uses
//! LEB128 for them. Such a form is widened to a word in the abbreviation and in every entry, and the
//! references between entries follow.

#![expect(non_upper_case_globals, reason = "the DWARF standard's spelling")]

use std::collections::{BTreeMap, HashSet};

use gimli::constants::*;

use super::cursor::{Cursor, Field, Width};
use super::lists::{Bases, Lists};
use super::plan::{DistanceField, Piece, Plan};
use crate::Error;
use crate::moves::Place;

/// They hold offsets of entries, without relocations.
const NAME_INDICES: [&str; 5] = [
    ".debug_names",
    ".debug_pubnames",
    ".debug_pubtypes",
    ".debug_gnu_pubnames",
    ".debug_gnu_pubtypes",
];

pub fn follow_units(mut section: Cursor, plan: &mut Plan) -> Result<(), Error> {
    let mut lists = Lists::default();
    let mut widened_forms = HashSet::new();
    while !section.is_empty() {
        let start = section.place;
        let mut entries = plan.follow_unit(&mut section)?;
        let Some(table) = read_header(&mut entries)? else { continue };
        let abbreviations = read_abbreviations(section.source.at(table))?;
        let mut unit = Unit { start, bases: Bases::default(), lists: &mut lists, plan };
        unit.follow_entries(entries, &abbreviations)?;
        for specification in abbreviations.values().flatten() {
            let Place { section, offset } = specification.form_place;
            if let Some(form) = specification.wider_form()
                && widened_forms.insert(specification.form_place)
            {
                plan.replace(section, offset..offset + 1, &[Piece::Byte(form.0 as u8)]);
            }
        }
    }
    Ok(())
}

fn split_dwarf(cursor: &Cursor) -> Error {
    cursor.unsupported("moving code that was built with -gsplit-dwarf")
}

/// Returns where the unit's abbreviations are, unless it describes only a type.
fn read_header(unit: &mut Cursor) -> Result<Option<Place>, Error> {
    let version = unit.integer(2)?;
    let (address_size, table) = match version {
        2..=4 => {
            let table = unit.field(Width::Word)?;
            (unit.byte()?, table)
        }
        5 => match DwUt(unit.byte()?) {
            DW_UT_compile | DW_UT_partial => (unit.byte()?, unit.field(Width::Word)?),
            DW_UT_type => return Ok(None),
            DW_UT_skeleton => return Err(split_dwarf(unit)),
            DwUt(kind) => return Err(unit.unsupported(&format!("a unit of kind {kind:#x}"))),
        },
        _ => return Err(unit.unsupported(&format!("DWARF version {version}"))),
    };
    if u32::from(address_size) != unit.address_size() {
        return Err(unit.damaged("addresses are not as wide as the object's"));
    }
    table.address().map(Some).ok_or_else(|| unit.damaged("a unit has no abbreviations"))
}

struct Specification {
    name: DwAt,
    form: DwForm,
    form_place: Place,
}

impl Specification {
    /// Whether a constant here counts from the entry's `DW_AT_low_pc`.
    fn is_code_offset(&self) -> bool {
        matches!(self.name, DW_AT_high_pc | DW_AT_entry_pc)
    }

    fn wider_form(&self) -> Option<DwForm> {
        match self.form {
            DW_FORM_data1 | DW_FORM_data2 | DW_FORM_udata if self.is_code_offset() => {
                Some(DW_FORM_data4)
            }
            DW_FORM_ref1 | DW_FORM_ref2 | DW_FORM_ref_udata => Some(DW_FORM_ref4),
            _ => None,
        }
    }
}

type Abbreviations = BTreeMap<u32, Vec<Specification>>;

fn read_abbreviations(mut table: Cursor) -> Result<Abbreviations, Error> {
    let mut abbreviations = Abbreviations::new();
    while !table.is_empty()
        && let code @ 1.. = table.leb128()?
    {
        table.leb128()?; // The tag.
        table.skip(1)?; // Whether it has children.
        let mut specifications = Vec::new();
        loop {
            let name = DwAt(table.leb128()? as u16);
            let form_place = table.place;
            let form = DwForm(table.leb128()? as u16);
            match form {
                DW_FORM_null => break,
                DW_FORM_implicit_const => drop(table.leb128()?),
                _ => {}
            }
            specifications.push(Specification { name, form, form_place });
        }
        abbreviations.insert(code, specifications);
    }
    Ok(abbreviations)
}

/// Steps over an attribute's value, and returns it if it could be an address, a distance or an
/// offset.
fn read_value(entries: &mut Cursor, form: DwForm) -> Result<Option<Field>, Error> {
    let address_width = entries.address_width();
    let mut field = |width| entries.field(width).map(Some);
    let size = match form {
        DW_FORM_data1 | DW_FORM_ref1 | DW_FORM_addrx1 => return field(Width::Byte),
        DW_FORM_data2 | DW_FORM_ref2 | DW_FORM_addrx2 => return field(Width::Half),
        DW_FORM_data4 | DW_FORM_ref4 | DW_FORM_addrx4 | DW_FORM_sec_offset => {
            return field(Width::Word);
        }
        DW_FORM_addr => return field(address_width),
        DW_FORM_data8 => return field(Width::Double),
        DW_FORM_udata | DW_FORM_ref_udata | DW_FORM_addrx => return field(Width::Leb128),
        DW_FORM_flag_present | DW_FORM_implicit_const => 0,
        DW_FORM_flag | DW_FORM_strx1 => 1,
        DW_FORM_strx2 => 2,
        DW_FORM_strx3 => 3,
        DW_FORM_strx4 | DW_FORM_strp | DW_FORM_line_strp | DW_FORM_ref_addr => 4,
        DW_FORM_ref_sig8 => 8,
        DW_FORM_data16 => 16,
        DW_FORM_block1 => entries.integer(1)?,
        DW_FORM_block2 => entries.integer(2)?,
        DW_FORM_block4 => entries.integer(4)?,
        DW_FORM_block | DW_FORM_exprloc => entries.leb128()?,
        DW_FORM_sdata | DW_FORM_strx | DW_FORM_loclistx | DW_FORM_rnglistx => {
            entries.leb128().map(|_| 0)?
        }
        DW_FORM_string => entries.string().map(|_| 0)?,
        _ => return Err(entries.unsupported(&format!("the attribute form {:#x}", form.0))),
    };
    entries.skip(size)?;
    Ok(None)
}

struct Unit<'u, 'p> {
    start: Place,
    bases: Bases,
    lists: &'u mut Lists,
    plan: &'u mut Plan<'p>,
}

impl Unit<'_, '_> {
    fn follow_entries(
        &mut self,
        mut entries: Cursor,
        abbreviations: &Abbreviations,
    ) -> Result<(), Error> {
        let grows = abbreviations.values().flatten().any(|next| next.wider_form().is_some());
        let object = entries.source.object;
        if grows && NAME_INDICES.iter().any(|name| object.section_named(name).is_some()) {
            return Err(entries.unsupported("a name index beside sizes narrower than a word"));
        }
        let mut attributes = Vec::new();
        let mut is_root = true;
        while !entries.is_empty() {
            let code @ 1.. = entries.leb128()? else { continue };
            let specifications = abbreviations.get(&code);
            attributes.clear();
            for next in specifications.ok_or_else(|| entries.damaged("an unknown abbreviation"))? {
                if next.name == DW_AT_GNU_dwo_name {
                    return Err(split_dwarf(&entries));
                }
                // An expression may hold the offset of an entry, in too few bytes to follow it.
                if grows && next.name == DW_AT_location {
                    return Err(entries.unsupported("a location beside sizes narrower than a word"));
                }
                match read_value(&mut entries, next.form)? {
                    Some(field) => attributes.push((next, field)),
                    None if next.is_code_offset() => {
                        return Err(entries.unsupported("a size of code in this form"));
                    }
                    None => {}
                }
            }
            self.follow_entry(&entries, &attributes, is_root, grows)?;
            is_root = false;
        }
        Ok(())
    }

    fn follow_entry(
        &mut self,
        entries: &Cursor,
        attributes: &[(&Specification, Field)],
        is_root: bool,
        grows: bool,
    ) -> Result<(), Error> {
        let source = entries.source;
        let find = |name| attributes.iter().find(|(next, _)| next.name == name);
        if is_root {
            self.bases.addresses = find(DW_AT_addr_base).and_then(|(_, field)| field.address());
        }
        let low_pc = match find(DW_AT_low_pc) {
            Some((low_pc, field)) => match field.number() {
                Some(index) if low_pc.form != DW_FORM_addr => {
                    self.bases.indexed_address(source, index)?
                }
                _ => field.address(),
            },
            None => None,
        };
        if is_root {
            self.bases.code = low_pc;
        }

        for (specification, field) in attributes {
            let number = || field.number().ok_or_else(|| entries.damaged("a relocated constant"));
            match specification.form {
                DW_FORM_ref1 | DW_FORM_ref2 | DW_FORM_ref4 | DW_FORM_ref_udata if grows => {
                    self.plan.follow_span(field, self.start, self.start.plus(number()?));
                }
                DW_FORM_data1 | DW_FORM_data2 | DW_FORM_data4 | DW_FORM_data8 | DW_FORM_udata
                    if specification.is_code_offset() =>
                {
                    if find(DW_AT_low_pc).is_none() && number()? != 0 {
                        return Err(entries.unsupported("a code offset without DW_AT_low_pc"));
                    }
                    if matches!(specification.form, DW_FORM_data4 | DW_FORM_data8) {
                        self.plan.follow_word(field, low_pc);
                        continue;
                    }
                    // Relaxation may change the distance even in code that does not move.
                    let piece = match low_pc {
                        Some(low) => Piece::Distance(DistanceField::Word, low, low.plus(number()?)),
                        None => Piece::Word(number()?),
                    };
                    self.plan.replace(field.section, field.bytes.clone(), &[piece]);
                }
                // Before version 4, an offset into another section had the form of a constant.
                DW_FORM_sec_offset | DW_FORM_data4 => {
                    let Some(target) = field.address() else { continue };
                    match specification.name {
                        // GCC keeps view numbers among the lists. They count rows, not bytes.
                        DW_AT_GNU_locviews => {}
                        DW_AT_loclists_base | DW_AT_rnglists_base => {
                            self.lists.follow_table(source.at(target), self.bases, self.plan)?;
                        }
                        _ => self.lists.follow(source.at(target), self.bases, self.plan)?,
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
