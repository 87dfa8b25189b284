//! The source lines of a program's code.

use gimli::{EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};

pub struct SourceLines<'a>(Option<addr2line::Context<EndianSlice<'a, LittleEndian>>>);

impl<'a> SourceLines<'a> {
    /// Debug information that cannot be read counts as none.
    pub fn new(elf: &'a [u8]) -> Self {
        Self(object::File::parse(elf).ok().and_then(|file| {
            let section = |id: SectionId| {
                let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
                Ok::<_, gimli::Error>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
            };
            gimli::Dwarf::load(section).and_then(addr2line::Context::from_dwarf).ok()
        }))
    }

    /// As `FILE:LINE`.
    pub fn at(&self, pc: impl Into<u64>) -> Option<String> {
        let location = self.0.as_ref()?.find_location(pc.into()).ok()??;
        Some(format!("{}:{}", location.file?, location.line?))
    }
}
