//! Encodes the constants and initial data of a linked program, with the codec that is in it.

use crate::machine::Machine;
use crate::{Error, verify};
use memloom_objects::image::{read_loaded, write_loaded};
use memloom_records::symbols;
use std::ops::Range;

/// `code` lists the executable sections.
pub fn encode_image(elf: &mut [u8], code: &[Range<u32>]) -> Result<(), Error> {
    let mut machine = Machine::new(elf)?;
    let start = machine.address(symbols::PROTECTED_START)?;
    let mut first = read_loaded(elf, start..machine.address(symbols::FILL_START)?)?;
    let mut second = Vec::with_capacity(first.len());
    for (word, address) in first.as_chunks_mut().0.iter_mut().zip((start..).step_by(4)) {
        let value = u32::from_le_bytes(*word);
        let cells = verify::round_trip(&mut machine, value, address)?;
        if let Some(code) = code.iter().find(|code| cells[0] != value && code.contains(&address)) {
            return Err(Error::CodeInProtectedMemory(code.start));
        }
        *word = cells[0].to_le_bytes();
        second.extend(cells[1].to_le_bytes());
    }
    write_loaded(elf, start, &first)?;
    Ok(write_loaded(elf, start + machine.distance, &second)?)
}
