//! A linked executable as a loader sees it: bytes at physical addresses.

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian;
use object::elf::{ET_EXEC, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::Error;
use crate::elf::{defined_globals, parse_header};

/// The bytes loaded at `range`, with zeros where the file has none.
pub fn read_loaded(elf: &[u8], range: Range<u32>) -> Result<Vec<u8>, Error> {
    let overlaps = overlaps(elf, range.start, range.len())?;
    let mut data = vec![0; range.len()];
    for Overlap { in_file, in_data } in overlaps {
        data[in_data].copy_from_slice(&elf[in_file]);
    }
    Ok(data)
}

/// Replaces the bytes loaded at `start`. Changes nothing unless the file holds all of them.
pub fn write_loaded(elf: &mut [u8], start: u32, data: &[u8]) -> Result<(), Error> {
    let overlaps = overlaps(elf, start, data.len())?;
    let covered = overlaps.iter().fold(0, |covered, Overlap { in_data, .. }| {
        if in_data.start <= covered { covered.max(in_data.end) } else { covered }
    });
    if covered < data.len() {
        return Err(Error::NotLoaded(u64::from(start) + covered as u64));
    }
    for Overlap { in_file, in_data } in overlaps {
        elf[in_file].copy_from_slice(&data[in_data]);
    }
    Ok(())
}

/// The bytes that one segment has in common with a range of addresses.
struct Overlap {
    in_file: Range<usize>,
    in_data: Range<usize>,
}

/// In order of address.
fn overlaps(elf: &[u8], start: u32, size: usize) -> Result<Vec<Overlap>, Error> {
    let header = parse_header(elf)?;
    if header.e_type(LittleEndian) != ET_EXEC {
        return Err(Error::Unsupported("ELF that is not an executable".to_owned()));
    }
    let start = u64::from(start);
    let mut overlaps = Vec::new();
    for segment in header.program_headers(LittleEndian, elf)? {
        let address = u64::from(segment.p_paddr(LittleEndian));
        let (offset, file_size) = segment.file_range(LittleEndian);
        let (low, high) = (start.max(address), (start + size as u64).min(address + file_size));
        if segment.p_type(LittleEndian) != PT_LOAD || low >= high {
            continue;
        }
        if offset + file_size > elf.len() as u64 {
            return Err(Error::Damaged(format!("the segment at {address:#x} is cut short")));
        }
        overlaps.push(Overlap {
            in_file: (offset + low - address) as usize..(offset + high - address) as usize,
            in_data: (low - start) as usize..(high - start) as usize,
        });
    }
    overlaps.sort_by_key(|overlap| overlap.in_data.start);
    Ok(overlaps)
}

/// The defined global and weak symbols. The linker makes hidden ones local, so they are absent.
pub struct Symbols(HashMap<Vec<u8>, u32>);

impl Symbols {
    pub fn parse(elf: &[u8]) -> Result<Symbols, Error> {
        let globals = defined_globals(elf)?.into_iter();
        Ok(Symbols(globals.map(|(name, address)| (name.to_vec(), address)).collect()))
    }

    pub fn address(&self, name: &str) -> Option<u32> {
        self.0.get(name.as_bytes()).copied()
    }
}
