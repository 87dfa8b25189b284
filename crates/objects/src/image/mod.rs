//! A linked executable as a loader sees it: bytes at physical addresses.

mod headers;

use std::collections::HashMap;
use std::ops::Range;

use object::elf;
use object::write::elf::{ProgramHeader, SectionHeader};

use crate::elf::defined_symbols;
use crate::{Error, OWN_SYMBOL_PREFIX};
use headers::Headers;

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

/// Adds a segment, for loaders, and a section, for debuggers and `objcopy`. All else stays where it
/// is in the file.
pub fn add_loaded_section(
    elf: &[u8],
    name: &str,
    address: u32,
    data: &[u8],
) -> Result<Vec<u8>, Error> {
    if let Some(overlap) = overlaps(elf, address, data.len())?.first() {
        return Err(Error::AlreadyLoaded(u64::from(address) + overlap.in_data.start as u64));
    }
    let (mut headers, mut file) = (Headers::parse(elf)?, elf.to_vec());
    if data.is_empty() {
        return Ok(file);
    }
    let (address, size) = (u64::from(address), data.len() as u64);
    let align = 1 << address.trailing_zeros().min(3);
    let sh_name = headers.add_section_name(&mut file, name)?;
    let offset = headers::append(&mut file, data);
    headers.sections.push(SectionHeader {
        sh_name,
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SHF_ALLOC,
        sh_addr: address,
        sh_offset: offset,
        sh_size: size,
        sh_addralign: align,
        ..SectionHeader::default()
    });
    // The table of segments moves to where it is not loaded.
    headers.segments.retain(|segment| segment.p_type != elf::PT_PHDR);
    let is_earlier = |each: &ProgramHeader| each.p_type == elf::PT_LOAD && each.p_vaddr <= address;
    let position = headers.segments.iter().rposition(is_earlier).map_or(0, |earlier| earlier + 1);
    let segment = ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R,
        p_offset: offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: align,
    };
    headers.segments.insert(position, segment);
    headers.make_room_at_the_end(&mut file);
    headers.write(&mut file)?;
    Ok(file)
}

/// Stops the segments whose physical addresses lie in `range` from loading. Their sections keep
/// their addresses, contents and symbols. Those with contents lose `SHF_ALLOC`, since that is what
/// debuggers and `objcopy` go by.
pub fn unload(elf: &mut [u8], range: Range<u32>) -> Result<(), Error> {
    let mut headers = Headers::parse(elf)?;
    let range = u64::from(range.start)..u64::from(range.end);
    for segment in headers.segments.iter().filter(|segment| starts_in(segment, &range)) {
        if segment.p_paddr.saturating_add(segment.p_filesz) > range.end {
            let what = format!("unloading part of the segment at {:#x}", segment.p_paddr);
            return Err(Error::Unsupported(what));
        }
        let in_file = segment.p_offset..segment.p_offset.saturating_add(segment.p_filesz);
        for section in &mut headers.sections {
            if section.sh_type != elf::SHT_NOBITS && in_file.contains(&section.sh_offset) {
                section.sh_flags.0 &= !elf::SHF_ALLOC.0;
            }
        }
    }
    headers.segments.retain(|segment| !starts_in(segment, &range));
    headers.write(elf)
}

fn starts_in(segment: &ProgramHeader, range: &Range<u64>) -> bool {
    segment.p_type == elf::PT_LOAD && range.contains(&segment.p_paddr)
}

/// The bytes that one segment has in common with a range of addresses.
struct Overlap {
    in_file: Range<usize>,
    in_data: Range<usize>,
}

/// In order of address.
fn overlaps(elf: &[u8], start: u32, size: usize) -> Result<Vec<Overlap>, Error> {
    let start = u64::from(start);
    let mut overlaps = Vec::new();
    for segment in Headers::parse(elf)?.segments {
        let ProgramHeader { p_paddr: address, p_offset: offset, p_filesz: file_size, .. } = segment;
        let low = start.max(address);
        let high = (start + size as u64).min(address.saturating_add(file_size));
        if segment.p_type != elf::PT_LOAD || low >= high {
            continue;
        }
        if offset.saturating_add(file_size) > elf.len() as u64 {
            return Err(Error::Damaged(format!("the segment at {address:#x} is cut short")));
        }
        overlaps.push(Overlap {
            in_file: (offset + (low - address)) as usize..(offset + (high - address)) as usize,
            in_data: (low - start) as usize..(high - start) as usize,
        });
    }
    overlaps.sort_by_key(|overlap| overlap.in_data.start);
    Ok(overlaps)
}

/// The defined global and weak symbols, and memloom's own even where the linker made them local.
/// A constant that is no address below 4 GiB is absent.
pub struct Symbols(HashMap<Vec<u8>, u32>);

impl Symbols {
    pub fn parse(elf: &[u8]) -> Result<Symbols, Error> {
        let mut addresses = HashMap::new();
        for symbol in defined_symbols(elf)? {
            let is_own = symbol.name.starts_with(OWN_SYMBOL_PREFIX.as_bytes());
            match u32::try_from(symbol.value) {
                Ok(address) if is_own || !symbol.is_local => {
                    addresses.insert(symbol.name.to_vec(), address);
                }
                Err(_) if is_own => {
                    let name = String::from_utf8_lossy(symbol.name);
                    let what = format!("a program above 4 GiB ({name} is {:#x})", symbol.value);
                    return Err(Error::Unsupported(what));
                }
                _ => {}
            }
        }
        Ok(Symbols(addresses))
    }

    pub fn address(&self, name: &str) -> Option<u32> {
        self.0.get(name.as_bytes()).copied()
    }
}
