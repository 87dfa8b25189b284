//! What one object contributes to the proof that no plain object's address escapes.
//!
//! It errs towards escape: every reference counts unless the compiler vouched for it by name.

use std::collections::{BTreeSet, HashSet};

use memloom_records::symbols::{PLAIN_SECTION_PREFIX, RUNTIME_DATA, SPILL};
use memloom_records::{CONTAINED_SECTION, FIXED_ADDRESS_ESCAPES};
use object::elf;

use crate::elf::{Object, Section, Symbol};
use crate::rewrite::records::Coverage;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlainUses {
    /// The plain objects that other files can name.
    pub defined: Vec<String>,
    /// The symbols whose addresses may reach an ordinary access, and that another file may define.
    pub uncontained: Vec<String>,
    /// The address of something plain may reach an ordinary access, whatever other files do.
    pub escapes: bool,
}

pub fn plain_uses(object: &Object) -> PlainUses {
    let lists = object.sections.iter().filter(|section| section.name == CONTAINED_SECTION);
    let lists: Vec<HashSet<&[u8]>> =
        lists.map(|list| list.data.split(|&byte| byte == 0).collect()).collect();
    let is_listed =
        |name: &str| !name.is_empty() && lists.iter().any(|list| list.contains(name.as_bytes()));
    let is_plain = |symbol: &Symbol| {
        symbol.section.is_some_and(|at| object.sections[at].name.starts_with(PLAIN_SECTION_PREFIX))
    };

    let mut escapes = is_listed(FIXED_ADDRESS_ESCAPES) || has_data_in_code(object);
    let mut uncontained = BTreeSet::new();
    // Damaged records fail the rewriter, which comes next.
    let coverage = Coverage::read(object).unwrap_or_default();
    let loaded = object.sections.iter().enumerate().filter(|(_, section)| section.is_loaded());
    for (index, relocation) in loaded
        .flat_map(|(index, section)| section.relocations.iter().map(move |each| (index, each)))
    {
        // The compiler cannot vouch for assembly. Woven code names two more for accesses of its own.
        let is_contained = |name: &str| {
            (is_listed(name) || name == SPILL || name == RUNTIME_DATA)
                && coverage.is_woven(index, relocation.offset)
        };
        let symbol = &object.symbols[relocation.symbol];
        // A weak or common definition gives way to another, which may be plain.
        let may_be_elsewhere = symbol.bind == elf::STB_WEAK
            || symbol.bind != elf::STB_LOCAL && symbol.section.is_none();
        if (may_be_elsewhere || is_plain(symbol)) && !is_contained(&symbol.name) {
            escapes |= is_plain(symbol);
            uncontained.extend(may_be_elsewhere.then_some(&symbol.name));
        }
    }
    let defined =
        object.symbols.iter().filter(|each| each.bind != elf::STB_LOCAL && is_plain(each));
    PlainUses {
        defined: defined.map(|symbol| symbol.name.clone()).collect(),
        uncontained: uncontained.into_iter().cloned().collect(),
        escapes,
    }
}

/// Code is plain, so a table in it is a plain object. Scripts go by a section's name, not its flags.
fn has_data_in_code(object: &Object) -> bool {
    let goes_with_code = |section: &Section| {
        let family = section.name.split('.').nth(1).unwrap_or_default();
        section.is_code() || ["text", "init", "fini"].contains(&family)
    };
    object.symbols.iter().any(|symbol| {
        (symbol.name.starts_with("$d") || symbol.kind == elf::STT_OBJECT)
            && symbol.section.is_some_and(|section| goes_with_code(&object.sections[section]))
    })
}
