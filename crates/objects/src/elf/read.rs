//! From a file to the model. Every index is checked here, so that users of the model need not.

use memloom_riscv::Xlen;
use object::read::elf::{CompressionHeader, FileHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{CompressedData, CompressionFormat, LittleEndian, elf};

use super::{Object, Relocation, Section, Symbol};
use crate::Error;

pub(crate) type Header32 = elf::FileHeader32<LittleEndian>;
pub(crate) type Header64 = elf::FileHeader64<LittleEndian>;

/// Hints for the linker that name symbols by index. A link is right without them.
const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);
const SHT_LLVM_CALL_GRAPH_PROFILE: elf::SectionType = elf::SectionType(0x6fff_4c09);

/// The class of a file, if it is little-endian ELF for RISC-V.
pub(crate) fn class_of(bytes: &[u8]) -> Result<Xlen, Error> {
    let unsupported = |what: &str| Err(Error::Unsupported(what.to_owned()));
    let (xlen, machine) = match bytes.strip_prefix(&elf::ELFMAG) {
        None => return unsupported("a file that is not ELF"),
        Some([_, order, ..]) if *order == elf::ELFDATA2MSB.0 => {
            return unsupported("big-endian ELF");
        }
        Some([class, ..]) if *class == elf::ELFCLASS64.0 => {
            (Xlen::Rv64, Header64::parse(bytes)?.e_machine(LittleEndian))
        }
        Some(_) => (Xlen::Rv32, Header32::parse(bytes)?.e_machine(LittleEndian)),
    };
    match machine {
        elf::EM_RISCV => Ok(xlen),
        other => unsupported(&format!("ELF for machine {}, which is not RISC-V,", other.0)),
    }
}

pub(crate) struct Definition<'a> {
    pub name: &'a [u8],
    pub value: u64,
    pub is_local: bool,
}

/// The symbols that an object or an executable defines, the local ones first.
pub(crate) fn defined_symbols(bytes: &[u8]) -> Result<Vec<Definition<'_>>, Error> {
    fn of_class<H: FileHeader<Endian = LittleEndian>>(
        bytes: &[u8],
    ) -> Result<Vec<Definition<'_>>, Error> {
        let sections = H::parse(bytes)?.sections(LittleEndian, bytes)?;
        let table = sections.symbols(LittleEndian, bytes, elf::SHT_SYMTAB)?;
        let mut allowance = Allowance::for_file(bytes);
        let named = table.iter().filter(|raw| !raw.is_undefined(LittleEndian)).map(|raw| {
            let name = table.symbol_name(LittleEndian, raw)?;
            allowance.spend(name.len())?;
            Ok(Definition {
                name,
                value: raw.st_value(LittleEndian).into(),
                is_local: raw.is_local(),
            })
        });
        named.collect()
    }
    match class_of(bytes)? {
        Xlen::Rv32 => of_class::<Header32>(bytes),
        Xlen::Rv64 => of_class::<Header64>(bytes),
    }
}

fn narrow(size: impl Into<u64>) -> Result<u32, Error> {
    let complaint = |_| Error::Unsupported("a size or an offset of 4 GiB or more".to_owned());
    u32::try_from(size.into()).map_err(complaint)
}

/// Sections and names may overlap or be compressed, so a small file could ask for any amount.
struct Allowance(usize);

impl Allowance {
    fn for_file(bytes: &[u8]) -> Self {
        const BEST_DEFLATE_RATIO: usize = 1032;
        Allowance(bytes.len().saturating_mul(BEST_DEFLATE_RATIO))
    }

    fn spend(&mut self, size: usize) -> Result<(), Error> {
        let complaint = || Error::Damaged("it claims far more contents than it has".to_owned());
        self.0 = self.0.checked_sub(size).ok_or_else(complaint)?;
        Ok(())
    }
}

impl Object {
    pub fn parse(bytes: &[u8]) -> Result<Object, Error> {
        match class_of(bytes)? {
            Xlen::Rv32 => Self::parse_class::<Header32>(bytes, Xlen::Rv32),
            Xlen::Rv64 => Self::parse_class::<Header64>(bytes, Xlen::Rv64),
        }
    }

    fn parse_class<H: FileHeader<Endian = LittleEndian>>(
        bytes: &[u8],
        xlen: Xlen,
    ) -> Result<Object, Error> {
        let header = H::parse(bytes)?;
        if header.e_type(LittleEndian) != elf::ET_REL {
            return Err(Error::Unsupported("ELF that is not a relocatable object".to_owned()));
        }
        let table = header.sections(LittleEndian, bytes)?;
        let allowance = Allowance::for_file(bytes);
        let mut reader = Reader { bytes, table, allowance };
        let mut object = Object {
            xlen,
            flags: header.e_flags(LittleEndian).0,
            sections: vec![Section::default()],
            symbols: reader.symbols()?,
        };
        for raw in table.iter().skip(1) {
            object.sections.push(reader.section(raw)?);
        }
        for (index, raw) in table.iter().enumerate().skip(1) {
            reader.attach_relocations(raw, &mut object)?;
            reader.attach_group(index, raw, &mut object)?;
        }
        Ok(object)
    }
}

struct Reader<'a, H: FileHeader> {
    bytes: &'a [u8],
    table: SectionTable<'a, H>,
    allowance: Allowance,
}

impl<H: FileHeader<Endian = LittleEndian>> Reader<'_, H> {
    fn name(&mut self, name: &[u8]) -> Result<String, Error> {
        self.allowance.spend(name.len())?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    fn section_index(&self, index: usize) -> Result<usize, Error> {
        checked_index(index, self.table.len(), "section")
    }

    fn symbols(&mut self) -> Result<Vec<Symbol>, Error> {
        let table = self.table.symbols(LittleEndian, self.bytes, elf::SHT_SYMTAB)?;
        let mut symbols = Vec::with_capacity(table.len());
        symbols.push(Symbol::default());
        for (index, raw) in table.enumerate().skip(1) {
            let raw_name = table.symbol_name(LittleEndian, raw)?;
            let name = self.name(raw_name)?;
            // Other objects know a global by the exact bytes of its name.
            if !raw.is_local() && name.as_bytes() != raw_name {
                return Err(Error::Unsupported(format!("the name {name}, which is not UTF-8,")));
            }
            let section = table.symbol_section(LittleEndian, raw, index)?;
            let value: u64 = raw.st_value(LittleEndian).into();
            symbols.push(Symbol {
                name,
                section: section.map(|section| self.section_index(section.0)).transpose()?,
                value: value as u32,
                upper_value_bits: (value >> 32) as u32,
                size: narrow(raw.st_size(LittleEndian))?,
                bind: raw.st_bind(),
                kind: raw.st_type(),
                other: raw.st_other(),
                special_section: match raw.st_shndx(LittleEndian) {
                    special if section.is_none() && special != elf::SHN_XINDEX => special,
                    _ => elf::SHN_UNDEF,
                },
            });
        }
        Ok(symbols)
    }

    fn section(&mut self, raw: &H::SectionHeader) -> Result<Section, Error> {
        let kind = raw.sh_type(LittleEndian);
        if let elf::SHT_NULL
        | elf::SHT_SYMTAB
        | elf::SHT_SYMTAB_SHNDX
        | elf::SHT_STRTAB
        | elf::SHT_RELA
        | elf::SHT_REL
        | elf::SHT_CREL
        | SHT_LLVM_ADDRSIG
        | SHT_LLVM_CALL_GRAPH_PROFILE = kind
        {
            return Ok(Section::default());
        }
        let link = self.section_index(raw.link(LittleEndian).0)?;
        let mut section = Section {
            name: self.name(self.table.section_name(LittleEndian, raw)?)?,
            kind,
            flags: raw.sh_flags(LittleEndian),
            align: narrow(raw.sh_addralign(LittleEndian))?,
            reserved_size: if kind == elf::SHT_NOBITS {
                narrow(raw.sh_size(LittleEndian))?
            } else {
                0
            },
            entry_size: narrow(raw.sh_entsize(LittleEndian))?,
            link: (link != 0).then_some(link),
            ..Section::default()
        };
        let mut contents = CompressedData::none(raw.data(LittleEndian, self.bytes)?);
        if let Some((header, _, _)) = raw.compression(LittleEndian, self.bytes)? {
            contents = CompressedData {
                format: match header.ch_type(LittleEndian) {
                    elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                    elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                    _ => CompressionFormat::Unknown,
                },
                data: contents.data.get(size_of_val(header)..).unwrap_or_default(),
                uncompressed_size: header.ch_size(LittleEndian).into(),
            };
            section.align = narrow(header.ch_addralign(LittleEndian))?;
            section.flags.0 &= !elf::SHF_COMPRESSED.0;
        }
        if section.align != 0 && !section.align.is_power_of_two() {
            let Section { name, align, .. } = section;
            return Err(Error::Damaged(format!("the alignment of {name} is {align}")));
        }
        self.allowance.spend(contents.uncompressed_size as usize)?;
        section.data = contents.decompress()?.into_owned();
        Ok(section)
    }

    fn attach_relocations(
        &mut self,
        raw: &H::SectionHeader,
        object: &mut Object,
    ) -> Result<(), Error> {
        if !matches!(raw.sh_type(LittleEndian), elf::SHT_RELA | elf::SHT_REL | elf::SHT_CREL) {
            return Ok(());
        }
        let target = &mut object.sections[self.section_index(raw.info_link(LittleEndian).0)?];
        if target.kind == elf::SHT_NULL {
            return Ok(());
        }
        let Some((entries, _)) = raw.rela(LittleEndian, self.bytes)? else {
            return Err(Error::Unsupported(format!("REL or CREL relocation of {}", target.name)));
        };
        self.allowance.spend(size_of_val(entries))?;
        target.relocations.reserve(entries.len());
        for entry in entries {
            let offset = narrow(entry.r_offset(LittleEndian))?;
            if offset as usize > target.data.len() {
                let name = &target.name;
                return Err(Error::Damaged(format!("a relocation lies past the end of {name}")));
            }
            let symbol = entry.r_sym(LittleEndian, false) as usize;
            target.relocations.push(Relocation {
                offset,
                kind: entry.r_type(LittleEndian, false),
                symbol: checked_index(symbol, object.symbols.len(), "symbol")?,
                addend: entry.r_addend(LittleEndian).into(),
            });
        }
        Ok(())
    }

    fn attach_group(
        &self,
        index: usize,
        raw: &H::SectionHeader,
        object: &mut Object,
    ) -> Result<(), Error> {
        let Some((flags, members)) = raw.group(LittleEndian, self.bytes)? else { return Ok(()) };
        let signature = raw.sh_info(LittleEndian) as usize;
        let group = &mut object.sections[index];
        group.signature = Some(checked_index(signature, object.symbols.len(), "symbol")?);
        group.data = flags.0.to_le_bytes().to_vec();
        for member in members {
            let member = self.section_index(member.get(LittleEndian) as usize)?;
            object.sections[member].group = Some(index);
        }
        Ok(())
    }
}

fn checked_index(index: usize, count: usize, what: &str) -> Result<usize, Error> {
    if index < count {
        Ok(index)
    } else {
        Err(Error::Damaged(format!("it refers to {what} {index}, but has only {count}")))
    }
}
