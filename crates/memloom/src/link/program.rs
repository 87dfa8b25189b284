//! Where a link has put things.

use super::memories::{ADDRESS_LIMIT, Region, includes, size, without};
use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{FileKind, LittleEndian, Object, ObjectSection, ObjectSymbol, elf};
use std::collections::HashMap;
use std::mem::offset_of;

/// An output section that takes up memory, or a part of one.
#[derive(Clone)]
pub struct Piece {
    pub name: String,
    pub addresses: Region,
    /// Where a loader puts its contents, if it has any.
    pub load_address: Option<u64>,
    pub alignment: u64,
    pub is_code: bool,
    pub is_writable: bool,
}

impl Piece {
    pub fn loaded(&self) -> Option<Region> {
        self.load_address.map(|start| start..start + size(&self.addresses))
    }

    /// The image from which start-up code copies it.
    pub fn source(&self) -> Option<Region> {
        self.loaded().filter(|loaded| *loaded != self.addresses)
    }

    pub fn describe(&self) -> String {
        format!("the section {} at {:#010x}", self.name, self.addresses.start)
    }
}

pub struct Program {
    pub bytes: Vec<u8>,
    pub pieces: Vec<Piece>,
    /// The physical addresses that the segments fill from the file.
    pub segments: Vec<Region>,
    /// The symbols that name neither a function nor an object, as a script's do.
    pub labels: Vec<(String, u64)>,
    pub is_64_bit: bool,
    pub flags: object::FileFlags,
    own_symbols: HashMap<String, u64>,
    /// For each section with contents, where it is loaded and where the file gives its size.
    size_fields: Vec<(Region, usize)>,
}

impl Program {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let program = match FileKind::parse(bytes.as_slice())? {
            FileKind::Elf64 => Self::survey::<elf::FileHeader64<LittleEndian>>(&bytes),
            _ => Self::survey::<elf::FileHeader32<LittleEndian>>(&bytes),
        };
        Ok(Self { bytes, ..program.context("cannot read the linker's output")? })
    }

    fn survey<Header: FileHeader<Endian = LittleEndian>>(bytes: &[u8]) -> Result<Self> {
        let file = ElfFile::<Header>::parse(bytes)?;
        let segments: Vec<(Region, u64)> = (file.elf_program_headers().iter())
            .filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD)
            .map(|segment| {
                let (offset, length) = segment.file_range(LittleEndian);
                (offset..offset + length, segment.p_paddr(LittleEndian).into())
            })
            .collect();
        let (mut pieces, mut size_fields) = (Vec::new(), Vec::new());
        let table: u64 = file.elf_header().e_shoff(LittleEndian).into();
        let size_field = match file.is_64() {
            true => offset_of!(elf::SectionHeader64<LittleEndian>, sh_size),
            false => offset_of!(elf::SectionHeader32<LittleEndian>, sh_size),
        };
        for section in file.sections() {
            let flags = section.elf_section_header().sh_flags(LittleEndian);
            let in_file = section.file_range().map(|(offset, length)| offset..offset + length);
            let is_template = in_file.is_none() && flags.contains(elf::SHF_TLS);
            // GNU ld leaves an empty table of relocations, which nothing reads.
            let is_unused = section.elf_section_header().sh_type(LittleEndian) == elf::SHT_RELA;
            if is_unused || !flags.contains(elf::SHF_ALLOC) || section.size() == 0 || is_template {
                continue;
            }
            let load_address = in_file.map(|in_file| {
                let holder = segments.iter().find(|(offsets, _)| includes(offsets, &in_file));
                holder.map_or(section.address(), |(offsets, address)| {
                    address.wrapping_add(in_file.start - offsets.start)
                })
            });
            let highest = section.address().max(load_address.unwrap_or(0));
            ensure!(
                highest.saturating_add(section.size()) <= ADDRESS_LIMIT,
                "the section {} lies at {highest:#x}, but programs must lie below 4 GiB",
                section.name()?
            );
            let header = table as usize + section.index().0 * size_of::<Header::SectionHeader>();
            size_fields
                .extend(load_address.map(|at| (at..at + section.size(), header + size_field)));
            pieces.push(Piece {
                name: section.name()?.to_owned(),
                addresses: section.address()..section.address() + section.size(),
                load_address,
                alignment: section.align().max(1),
                is_code: flags.contains(elf::SHF_EXECINSTR),
                is_writable: flags.contains(elf::SHF_WRITE),
            });
        }
        let (mut labels, mut own_symbols) = (Vec::new(), HashMap::new());
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            let name = symbol.name_bytes()?;
            let entry = || (String::from_utf8_lossy(name).into_owned(), symbol.address());
            if name.starts_with(b"__memloom_") {
                own_symbols.extend([entry()]);
            } else if symbol.is_global() && symbol.elf_symbol().st_type() == elf::STT_NOTYPE {
                labels.push(entry());
            }
        }
        let physical =
            |(offsets, address): &(Region, u64)| *address..address.saturating_add(size(offsets));
        Ok(Self {
            bytes: Vec::new(),
            pieces,
            segments: segments.iter().map(physical).collect(),
            labels,
            is_64_bit: file.is_64(),
            flags: file.flags(),
            own_symbols,
            size_fields,
        })
    }

    /// Makes the padding in `region` a part of the sections before it. It has codewords too, and a
    /// word may lie partly in it, but `objcopy` and debuggers go by sections. `elf` must still have
    /// the linker's table of them.
    pub fn cover_padding(&self, region: &Region, elf: &mut [u8]) {
        for padding in without(region, self.size_fields.iter().map(|(loaded, _)| loaded)) {
            let before = self.size_fields.iter().filter(|(loaded, _)| loaded.end <= padding.start);
            if let Some((loaded, field)) = before.max_by_key(|(loaded, _)| loaded.end)
                && let Some(segment) = self.segments.iter().find(|it| includes(it, loaded))
            {
                let length = (padding.end.min(segment.end) - loaded.start) as u32;
                elf[*field..][..4].copy_from_slice(&length.to_le_bytes());
            }
        }
    }

    /// The value of one of memloom's symbols.
    pub fn address(&self, name: &str) -> Result<u64> {
        let found = self.own_symbols.get(name).copied();
        found.with_context(|| format!("the link does not define {name}"))
    }
}
