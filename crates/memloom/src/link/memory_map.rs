//! Checks that the link has put every section where the split layout needs it.

use anyhow::{Context, Result, bail};
use memloom_objects::image::Symbols;
use memloom_records::symbols;
use object::read::elf::{ElfFile32, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, elf};
use std::ops::Range;

const SECOND_CELLS_SECTION: &str = ".memloom.second";

/// Returns the ranges of the executable sections.
pub fn check(program: &[u8]) -> Result<Vec<Range<u32>>> {
    let defined = Symbols::parse(program)?;
    let address = |name| {
        defined
            .address(name)
            .map(u64::from)
            .with_context(|| format!("the link does not define {name}"))
    };
    let (start, end) = (address(symbols::PROTECTED_START)?, address(symbols::PROTECTED_END)?);
    let (fill_start, distance) = (address(symbols::FILL_START)?, address(symbols::DISTANCE)?);
    let mut code = Vec::new();
    for section in ElfFile32::<LittleEndian>::parse(program)?.sections() {
        let header = section.elf_section_header();
        let (name, flags) = (section.name()?, header.sh_flags(LittleEndian));
        let is_empty_in_file = header.sh_type(LittleEndian) == elf::SHT_NOBITS;
        let takes_room = section.size() > 0 && !(is_empty_in_file && flags.contains(elf::SHF_TLS));
        if !flags.contains(elf::SHF_ALLOC) || !takes_room || name == SECOND_CELLS_SECTION {
            continue;
        }
        let range = section.address()..section.address() + section.size();
        let is_code = flags.contains(elf::SHF_EXECINSTR);
        let place = format!("the section {name} at {:#010x}", range.start);
        if range.start < end + distance && range.end > end {
            bail!(
                "{place} lies among the second cells, which reach from {end:#010x} to {:#010x}",
                end + distance
            );
        }
        let may_be_plain = is_code || name.starts_with(symbols::PLAIN_SECTION_PREFIX);
        let protected_end = if is_empty_in_file { end } else { fill_start };
        if !(range.start >= start && range.end <= protected_end
            || may_be_plain && range.end <= start)
        {
            bail!(
                "{place} lies outside the protected memory for its kind, {start:#010x} to {protected_end:#010x}"
            );
        }
        code.extend(is_code.then_some(range.start as u32..range.end as u32));
    }
    Ok(code)
}
