//! Lets lld link the unwind rules of a function of over 64 KiB, on RV64 above 2 GiB.
//!
//! There the assembler writes a distance as `R_RISCV_SET32` and `R_RISCV_SUB32`, and lld refuses the
//! first for an address with bit 31 set. Adding to a field of zeros is the same, and is not checked.

use super::command::Argument;
use anyhow::Result;
use object::elf::{R_RISCV_ADD32, R_RISCV_SET32};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use std::path::Path;

/// Of an `Elf64_Rela`, which starts with the offset of its field.
const ENTRY_BYTES: usize = 24;
const KIND_OFFSET: usize = 8;

/// Puts a mended copy in the place of each input that needs one.
pub fn mend(
    arguments: &mut [Argument],
    skips: impl Fn(&Path) -> bool,
    scratch: &Path,
) -> Result<()> {
    for (index, argument) in arguments.iter_mut().enumerate() {
        let Argument::File(path) = argument else { continue };
        if skips(path) {
            continue;
        }
        let mut bytes = crate::read(path)?;
        let members = match ArchiveFile::parse(&*bytes) {
            Ok(archive) => archive.members().flatten().map(|it| it.file_range()).collect(),
            _ => vec![(0, bytes.len() as u64)],
        };
        let places = members.into_iter().filter_map(|(start, length)| {
            let member = bytes.get(start as usize..)?.get(..length as usize)?;
            Some(kinds_to_change(member)?.into_iter().map(move |at| start as usize + at))
        });
        let places: Vec<usize> = places.flatten().collect();
        if !places.is_empty() {
            places.into_iter().for_each(|at| bytes[at] = R_RISCV_ADD32.0 as u8);
            *path =
                scratch.join(format!("frames-{index}")).join(path.file_name().unwrap_or_default());
            crate::write(path, bytes)?;
        }
    }
    Ok(())
}

/// Offsets in the object.
fn kinds_to_change(object: &[u8]) -> Option<Vec<usize>> {
    let elf = object::File::parse(object).ok().filter(Object::is_64)?;
    let fields = elf.section_by_name(".debug_frame")?.data().ok()?;
    let relocations = elf.section_by_name(".rela.debug_frame")?;
    let start = relocations.file_range()?.0 as usize;
    let entries = relocations.data().ok()?.as_chunks::<ENTRY_BYTES>().0.iter().enumerate();
    let wanted = entries.filter(|(_, entry)| {
        let offset = u64::from_le_bytes(entry.as_chunks().0[0]) as usize;
        entry[KIND_OFFSET..].starts_with(&R_RISCV_SET32.0.to_le_bytes())
            && fields.get(offset..).is_some_and(|field| field.starts_with(&[0; 4]))
    });
    Some(wanted.map(|(index, _)| start + index * ENTRY_BYTES + KIND_OFFSET).collect())
}
