//! What the audit reads from the file. No other module knows ELF.

use crate::memory_map::MemoryMap;
use crate::{Error, Function};
use memloom_records::instructions::{Declared, INSTRUCTIONS_SECTION};
use memloom_records::{Claim, Layout, Record, SITES_SECTION, STAMP_SECTION, Stamp, symbols};
use memloom_riscv::{Isa, Xlen};
use object::elf::{
    EM_RISCV, ET_EXEC, FileHeader32, FileHeader64, PT_LOAD, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS,
    SHT_NOBITS, STT_FUNC, STT_OBJECT,
};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::ops::Range;

fn addresses(start: u64, length: u64) -> Result<Range<u32>, Error> {
    let end = start.checked_add(length).and_then(|end| u32::try_from(end).ok());
    end.map(|end| start as u32..end).ok_or(Error::TooHigh(start))
}

/// Bytes at an address. Their end is an address too: it does not wrap.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub address: u32,
    pub bytes: &'a [u8],
}

impl<'a> Extent<'a> {
    fn new(address: u64, bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Self { address: addresses(address, bytes.len() as u64)?.start, bytes })
    }

    pub fn end(&self) -> u32 {
        self.address + self.bytes.len() as u32
    }

    /// The bytes from `address` to the end.
    pub fn tail(&self, address: u32) -> Option<&'a [u8]> {
        self.bytes.get(address.checked_sub(self.address)? as usize..)
    }
}

/// What a symbol says about the bytes from its address on. At one address the last kind wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mapping {
    Code,
    Data,
}

pub(crate) struct DataObject<'a> {
    pub name: &'a [u8],
    pub address: u32,
    pub bytes: u32,
}

/// A section that takes up addresses.
pub(crate) struct Section<'a> {
    index: usize,
    pub name: Cow<'a, str>,
    pub addresses: Range<u32>,
    pub is_code: bool,
    pub objects: Vec<DataObject<'a>>,
}

pub(crate) struct Image<'a> {
    pub isa: Isa,
    pub entry: u64,
    pub sections: Vec<Section<'a>>,
    /// The executable sections, in order of address.
    pub code: Vec<Extent<'a>>,
    /// What a loader puts into memory, and then what start-up copies raw.
    pub segments: Vec<Extent<'a>>,
    pub functions: Vec<Function>,
    /// In order of address.
    pub mappings: Vec<(u32, Mapping)>,
    /// Without those of dropped code, and in order of address.
    pub records: Vec<Record>,
    pub stamps: Vec<Stamp>,
    pub instructions: Vec<Declared>,
    /// `None` for a plain build.
    pub map: Option<MemoryMap>,
}

trait Header: FileHeader<Endian = LittleEndian> {}
impl<Class: FileHeader<Endian = LittleEndian>> Header for Class {}

fn damaged(error: object::Error) -> Error {
    Error::Damaged(error.to_string())
}

fn section_named<'a>(elf: &ElfFile<'a, impl Header>, name: &str) -> Result<&'a [u8], Error> {
    elf.section_by_name(name).map_or(Ok(&[]), |section| section.data().map_err(damaged))
}

fn allocated_sections<'a>(
    elf: &ElfFile<'a, impl Header>,
) -> Result<(Vec<Section<'a>>, Vec<Extent<'a>>), Error> {
    let (mut sections, mut code) = (Vec::new(), Vec::new());
    for section in elf.sections().filter(|section| section.size() != 0) {
        let header = section.elf_section_header();
        let flags = header.sh_flags(LittleEndian);
        let is_code = flags.contains(SHF_EXECINSTR);
        if is_code {
            code.push(Extent::new(section.address(), section.data().map_err(damaged)?)?);
        }
        // The zeroed part of the template for thread-local data has no addresses of its own.
        let is_notional = flags.contains(SHF_TLS) && header.sh_type(LittleEndian) == SHT_NOBITS;
        if is_code || flags.contains(SHF_ALLOC) && !is_notional {
            sections.push(Section {
                index: section.index().0,
                name: String::from_utf8_lossy(section.name_bytes().map_err(damaged)?),
                addresses: addresses(section.address(), section.size())?,
                is_code,
                objects: Vec::new(),
            });
        }
    }
    code.sort_by_key(|section| section.address);
    if code.is_empty() || code.windows(2).any(|pair| pair[0].end() > pair[1].address) {
        return Err(Error::Damaged("its executable sections are missing or overlap".to_owned()));
    }
    Ok((sections, code))
}

fn loaded_segments<'a>(elf: &ElfFile<'a, impl Header>) -> Result<Vec<Extent<'a>>, Error> {
    let headers = elf.elf_program_headers().iter();
    headers
        .filter(|header| header.p_type(LittleEndian) == PT_LOAD)
        .map(|header| {
            let bytes = (header.data(LittleEndian, elf.data()))
                .map_err(|_| Error::Damaged("a segment lies outside the file".to_owned()))?;
            Extent::new(header.p_paddr(LittleEndian).into(), bytes)
        })
        .collect()
}

/// The parts of `segments` from `source` on, as they lie once they are copied to `target`.
fn copies<'a>(segments: &[Extent<'a>], target: &Range<u32>, source: u32) -> Vec<Extent<'a>> {
    let copy = |segment: &Extent<'a>| {
        let first = source.max(segment.address);
        let (skipped, bytes) = (first - source, segment.tail(first)?);
        let room = (target.end - target.start).checked_sub(skipped)? as usize;
        Some(Extent { address: target.start + skipped, bytes: &bytes[..room.min(bytes.len())] })
    };
    segments.iter().filter_map(copy).collect()
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        match bytes.first_chunk() {
            Some(b"\x7fELF\x01\x01") => Self::parse_as::<FileHeader32<_>>(bytes, Xlen::Rv32),
            Some(b"\x7fELF\x02\x01") => Self::parse_as::<FileHeader64<_>>(bytes, Xlen::Rv64),
            _ => Err(Error::NotAProgram),
        }
    }

    fn parse_as<Class: Header>(bytes: &'a [u8], xlen: Xlen) -> Result<Self, Error> {
        let elf = ElfFile::<Class>::parse(bytes).map_err(damaged)?;
        let header = elf.elf_header();
        if header.e_machine(LittleEndian) != EM_RISCV || header.e_type(LittleEndian) != ET_EXEC {
            return Err(Error::NotAProgram);
        }
        if elf.symbols().next().is_none() {
            return Err(Error::Stripped);
        }

        let records = Record::parse_all(section_named(&elf, SITES_SECTION)?)?.into_iter();
        let mut records: Vec<_> = records
            .map(|(_, record)| record)
            .filter(|each| (each.start, each.end) != (0, 0))
            .collect();
        records.sort_by_key(|record| record.start);

        let mut stamps = Vec::new();
        for stamp in Stamp::parse_all(section_named(&elf, STAMP_SECTION)?)? {
            if !stamps.contains(&stamp) {
                stamps.push(stamp);
            }
        }
        let (sections, code) = allocated_sections(&elf)?;
        let mut image = Self {
            isa: Isa::of(xlen, memloom_sim::architecture(bytes)),
            entry: elf.entry(),
            sections,
            code,
            segments: loaded_segments(&elf)?,
            functions: Vec::new(),
            mappings: Vec::new(),
            records,
            stamps,
            instructions: Declared::parse_all(section_named(&elf, INSTRUCTIONS_SECTION)?)?,
            map: None,
        };
        let named = image.read_symbols(&elf)?;
        let is_woven = named.contains_key(symbols::ENCODE)
            || image.records.iter().any(|record| matches!(record.claim, Claim::Encoded { .. }));
        if is_woven {
            let map = MemoryMap::new(xlen, image.layout()?, &named)?;
            if let Some((target, source)) = &map.copied {
                image.segments.extend(copies(&image.segments, target, *source));
            }
            image.map = Some(map);
        }
        Ok(image)
    }

    /// That of the first stamp. Stamps that disagree are a problem of their own.
    fn layout(&self) -> Result<Layout, Error> {
        self.stamps.first().map_or(Ok(Layout::default()), |stamp| {
            Layout::named(&stamp.layout).ok_or_else(|| Error::UnknownLayout(stamp.layout.clone()))
        })
    }

    /// Finds the functions, the objects and the mappings, and returns memloom's own symbols.
    fn read_symbols(
        &mut self,
        elf: &ElfFile<'a, impl Header>,
    ) -> Result<FxHashMap<&'a str, u32>, Error> {
        let mut named = FxHashMap::default();
        for symbol in elf.symbols().filter(|symbol| !symbol.is_undefined()) {
            let (name, address) = (symbol.name_bytes().map_err(damaged)?, symbol.address() as u32);
            if name.starts_with(b"__memloom_") {
                addresses(symbol.address(), 0)?;
                named.extend(str::from_utf8(name).map(|name| (name, address)));
            }
            // A section that is not loaded has mapping symbols too, at addresses that mean nothing.
            let Some(section) = symbol.section_index().and_then(|index| {
                let found = self.sections.binary_search_by_key(&index.0, |section| section.index);
                self.sections.get_mut(found.ok()?)
            }) else {
                continue;
            };
            let (kind, size) = (symbol.elf_symbol().st_type(), symbol.size() as u32);
            if kind == STT_OBJECT && size != 0 {
                section.objects.push(DataObject { name, address, bytes: size });
            }
            if !section.is_code {
                continue;
            }
            if kind == STT_FUNC {
                let name = String::from_utf8_lossy(name).into_owned();
                self.functions.push(Function { address, size, name });
            }
            if kind == STT_FUNC || name.starts_with(b"$x") {
                self.mappings.push((address, Mapping::Code));
            } else if kind == STT_OBJECT || name == b"$d" || name.starts_with(b"$d.") {
                self.mappings.push((address, Mapping::Data));
            }
        }
        self.functions.sort_by_key(|function| function.address);
        self.mappings.sort_unstable();
        Ok(named)
    }

    /// What the image puts at `address` and behind it. Of two segments there, the later one counts.
    fn tail(&self, address: u32) -> Option<&'a [u8]> {
        let mut tails = self.segments.iter().rev().filter_map(|segment| segment.tail(address));
        tails.find(|tail| !tail.is_empty())
    }

    /// A word may begin in one segment and end in another.
    pub fn word(&self, address: u32) -> Option<u64> {
        let (mut word, mut done) = ([0; 8], 0);
        let length = usize::from(self.isa.xlen.bytes());
        while done < length {
            let tail = self.tail(address.checked_add(done as u32)?)?;
            let part = &tail[..tail.len().min(length - done)];
            word[done..][..part.len()].copy_from_slice(part);
            done += part.len();
        }
        Some(u64::from_le_bytes(word))
    }
}
