//! What the audit reads from the file. No other module knows ELF.

use crate::{Error, Function};
use memloom_records::{Claim, Record, SITES_SECTION, STAMP_SECTION, Stamp, symbols};
use memloom_riscv::Register;
use object::elf::{EM_RISCV, ET_EXEC, PT_LOAD, SHF_EXECINSTR, STT_FUNC, STT_OBJECT};
use object::read::elf::{ElfFile32, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Bytes at an address. Their end is an address too: it does not wrap.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub address: u32,
    pub bytes: &'a [u8],
}

impl<'a> Extent<'a> {
    fn new(address: u32, bytes: &'a [u8]) -> Result<Self, Error> {
        match u32::try_from(u64::from(address) + bytes.len() as u64) {
            Ok(_) => Ok(Self { address, bytes }),
            Err(_) => Err(Error::Damaged(format!("what starts at {address:#010x} is too long"))),
        }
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

/// The addresses that make a program a protected one.
pub(crate) struct Layout {
    pub distance: u32,
    pub protected_start: u32,
    pub fill_start: u32,
    pub protected_end: u32,
    pub runtime: Range<u32>,
    pub encode: u32,
    pub decode: u32,
    /// The linker may drop these two, and any routine, if nothing uses them.
    pub fault: Option<u32>,
    pub spill: Option<u32>,
    /// The routine that performs an access, by its link register.
    pub perform: [Option<u32>; 32],
}

impl Layout {
    fn new(named: &FxHashMap<&str, u32>) -> Result<Self, Error> {
        let optional = |name: &str| named.get(name).copied();
        let required = |name: &'static str| optional(name).ok_or(Error::MissingSymbol(name));
        let layout = Self {
            distance: required(symbols::DISTANCE)?,
            protected_start: required(symbols::PROTECTED_START)?,
            fill_start: required(symbols::FILL_START)?,
            protected_end: required(symbols::PROTECTED_END)?,
            runtime: required(symbols::RUNTIME_START)?..required(symbols::RUNTIME_END)?,
            encode: required(symbols::ENCODE)?,
            decode: required(symbols::DECODE)?,
            fault: optional(symbols::FAULT),
            spill: optional(symbols::SPILL),
            perform: std::array::from_fn(|link| {
                optional(&format!("{}{link}", symbols::PERFORM_PREFIX))
            }),
        };
        let Self { distance, protected_start: start, fill_start, protected_end: end, .. } = layout;
        let flaw = if distance == 0 || !(distance | start).is_multiple_of(4096) {
            "the distance and the start of protected memory must be multiples of 4096"
        } else if start > fill_start || fill_start > end || start == end {
            "protected memory is empty, or its bounds are out of order"
        } else if end - start > distance {
            "protected memory overlaps its own second cells"
        } else if end.checked_add(distance).is_none() {
            "the second cells lie beyond the last address"
        } else if layout.spill.is_some_and(|spill| !layout.is_plain(spill, symbols::SPILL_BYTES)) {
            "the emergency spill area is not in plain memory"
        } else {
            return Ok(layout);
        };
        Err(Error::MemoryMap(flaw))
    }

    /// Whether a range check takes `address` to be protected.
    pub fn is_protected(&self, address: u32) -> bool {
        address.wrapping_sub(self.protected_start) < self.distance
    }

    /// Whether these few bytes are neither first cells nor second cells.
    pub fn is_plain(&self, address: u32, bytes: u32) -> bool {
        let cells = self.protected_start..self.protected_end + self.distance;
        !cells.contains(&address) && !cells.contains(&address.wrapping_add(bytes - 1))
    }

    pub fn is_spill(&self, address: u32, bytes: u32) -> bool {
        self.spill.is_some_and(|spill| address.wrapping_sub(spill) <= symbols::SPILL_BYTES - bytes)
    }

    pub fn performs(&self, link: Register, target: u32) -> bool {
        link != Register::ZERO && self.perform[link.index()] == Some(target)
    }
}

pub(crate) struct Image<'a> {
    /// The executable sections, in order of address.
    pub code: Vec<Extent<'a>>,
    /// What a loader puts into memory.
    pub segments: Vec<Extent<'a>>,
    pub functions: Vec<Function>,
    /// In order of address.
    pub mappings: Vec<(u32, Mapping)>,
    /// Without those of dropped code, and in order of address.
    pub records: Vec<Record>,
    pub stamps: Vec<Stamp>,
    /// `None` for a plain build.
    pub layout: Option<Layout>,
}

type Elf<'a> = ElfFile32<'a, LittleEndian>;

fn damaged(error: object::Error) -> Error {
    Error::Damaged(error.to_string())
}

fn section_named<'a>(elf: &Elf<'a>, name: &str) -> Result<&'a [u8], Error> {
    elf.section_by_name(name).map_or(Ok(&[]), |section| section.data().map_err(damaged))
}

fn executable_sections<'a>(elf: &Elf<'a>) -> Result<Vec<Extent<'a>>, Error> {
    let mut code = Vec::new();
    for section in elf.sections() {
        let flags = section.elf_section_header().sh_flags(LittleEndian);
        if flags.contains(SHF_EXECINSTR) && section.size() != 0 {
            code.push(Extent::new(section.address() as u32, section.data().map_err(damaged)?)?);
        }
    }
    code.sort_by_key(|section| section.address);
    if code.is_empty() || code.windows(2).any(|pair| pair[0].end() > pair[1].address) {
        return Err(Error::Damaged("its executable sections are missing or overlap".to_owned()));
    }
    Ok(code)
}

fn loaded_segments<'a>(elf: &Elf<'a>) -> Result<Vec<Extent<'a>>, Error> {
    let headers = elf.elf_program_headers().iter();
    headers
        .filter(|header| header.p_type(LittleEndian) == PT_LOAD)
        .map(|header| {
            let bytes = (header.data(LittleEndian, elf.data()))
                .map_err(|_| Error::Damaged("a segment lies outside the file".to_owned()))?;
            Extent::new(header.p_paddr(LittleEndian), bytes)
        })
        .collect()
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(b"\x7fELF\x01\x01") {
            return Err(Error::NotAProgram);
        }
        let elf = Elf::parse(bytes).map_err(damaged)?;
        let header = elf.elf_header();
        if header.e_machine(LittleEndian) != EM_RISCV || header.e_type(LittleEndian) != ET_EXEC {
            return Err(Error::NotAProgram);
        }
        if elf.symbols().next().is_none() {
            return Err(Error::Stripped);
        }

        let (mut functions, mut mappings) = (Vec::new(), Vec::new());
        let mut named = FxHashMap::default();
        for symbol in elf.symbols().filter(|symbol| !symbol.is_undefined()) {
            let (name, address) = (symbol.name_bytes().map_err(damaged)?, symbol.address() as u32);
            if name.starts_with(b"__memloom_") {
                named.extend(str::from_utf8(name).map(|name| (name, address)));
            }
            // A section that is not loaded has mapping symbols too, at addresses that mean nothing.
            let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
            let flags = section.map(|section| section.elf_section_header().sh_flags(LittleEndian));
            if !flags.is_some_and(|flags| flags.contains(SHF_EXECINSTR)) {
                continue;
            }
            let kind = symbol.elf_symbol().st_type();
            if kind == STT_FUNC {
                let name = String::from_utf8_lossy(name).into_owned();
                functions.push(Function { address, size: symbol.size() as u32, name });
            }
            if kind == STT_FUNC || name.starts_with(b"$x") {
                mappings.push((address, Mapping::Code));
            } else if kind == STT_OBJECT || name == b"$d" || name.starts_with(b"$d.") {
                mappings.push((address, Mapping::Data));
            }
        }
        functions.sort_by_key(|function| function.address);
        mappings.sort_unstable();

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
        let is_woven = named.contains_key(symbols::ENCODE)
            || records.iter().any(|record| matches!(record.claim, Claim::Encoded { .. }));
        if is_woven && let Some(stamp) = stamps.iter().find(|stamp| stamp.layout != "split") {
            return Err(Error::UnknownLayout(stamp.layout.clone()));
        }
        let layout = is_woven.then(|| Layout::new(&named)).transpose()?;
        let (code, segments) = (executable_sections(&elf)?, loaded_segments(&elf)?);
        Ok(Self { code, segments, functions, mappings, records, stamps, layout })
    }

    /// The word that a loader puts at `address`. Of two segments there, the later one counts.
    pub fn word(&self, address: u32) -> Option<u32> {
        let mut tails = self.segments.iter().rev().filter_map(|segment| segment.tail(address));
        tails.find_map(|tail| tail.first_chunk().copied().map(u32::from_le_bytes))
    }
}
