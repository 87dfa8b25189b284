use crate::Bus;
use crate::bits::saturate;
use memloom_riscv::{Instruction, Isa, Xlen, decode};
use object::elf::{EM_RISCV, ET_EXEC, FileHeader32, FileHeader64, PT_LOAD, SHT_RISCV_ATTRIBUTES};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{FileKind, LittleEndian};
use std::ops::Range;

pub(crate) const RAM_START: u32 = 0x8000_0000;
const RAM_BYTES: u32 = 128 << 20;
/// Code further into memory than this is decoded at every fetch, which bounds the table's size.
const PREDECODED_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("not a linked RISC-V program")]
    NotAProgram,
    #[error("the program's segments are damaged")]
    Damaged,
    #[error(
        "the segment of {size} bytes at {address:#010x} lies outside RAM, which is 128 MiB \
         at {RAM_START:#010x}"
    )]
    OutsideRam { address: u64, size: u64 },
}

/// The value of `Tag_RISCV_arch` in an ELF file of either class.
pub fn architecture(elf: &[u8]) -> Option<&str> {
    architecture_in::<FileHeader32<_>>(elf).or_else(|| architecture_in::<FileHeader64<_>>(elf))
}

fn architecture_in<Header: FileHeader<Endian = LittleEndian>>(elf: &[u8]) -> Option<&str> {
    const TAG_ARCHITECTURE: u64 = 5;
    let sections = Header::parse(elf).ok()?.section_headers(LittleEndian, elf).ok()?;
    let section =
        sections.iter().find(|each| each.sh_type(LittleEndian) == SHT_RISCV_ATTRIBUTES)?;
    let vendors = section.attributes(LittleEndian, elf).ok()?.subsections().ok()?;
    let vendor = vendors.map_while(Result::ok).find(|each| each.vendor() == b"riscv")?;
    let mut attributes = vendor.subsubsections().next().ok()??.attributes();
    loop {
        match attributes.read_tag().ok()?? {
            TAG_ARCHITECTURE => return str::from_utf8(attributes.read_string().ok()?).ok(),
            // An odd tag has a string, and an even one a number.
            tag if tag % 2 == 1 => attributes.read_string().map(drop).ok()?,
            _ => attributes.read_integer().map(drop).ok()?,
        }
    }
}

/// One range of RAM.
#[derive(Clone)]
pub struct Memory {
    isa: Isa,
    base: u32,
    contents: Vec<u8>,
    /// What has been fetched, by halfword. It reaches past the last byte of any instruction in it.
    decoded: Vec<Option<(Instruction, u8)>>,
}

impl Memory {
    /// Zeroed memory. Pages that are never touched cost nothing.
    pub fn new(base: u32, size: u32, isa: Isa) -> Self {
        Self { isa, base, contents: vec![0; size as usize], decoded: Vec::new() }
    }

    /// The RAM of QEMU's `virt` board, with the program's segments at their physical addresses.
    pub fn from_elf(elf: &[u8]) -> Result<Self, LoadError> {
        match FileKind::parse(elf) {
            Ok(FileKind::Elf32) => Self::from_class::<FileHeader32<_>>(elf, Xlen::Rv32),
            Ok(FileKind::Elf64) => Self::from_class::<FileHeader64<_>>(elf, Xlen::Rv64),
            _ => Err(LoadError::NotAProgram),
        }
    }

    fn from_class<Header>(elf: &[u8], xlen: Xlen) -> Result<Self, LoadError>
    where
        Header: FileHeader<Endian = LittleEndian>,
    {
        let endian = LittleEndian;
        let header = Header::parse(elf).map_err(|_| LoadError::NotAProgram)?;
        if header.e_machine(endian) != EM_RISCV || header.e_type(endian) != ET_EXEC {
            return Err(LoadError::NotAProgram);
        }
        let mut memory = Self::new(RAM_START, RAM_BYTES, Isa::of(xlen, architecture(elf)));
        for segment in header.program_headers(endian, elf).map_err(|_| LoadError::Damaged)? {
            if segment.p_type(endian) != PT_LOAD || segment.p_filesz(endian).into() == 0 {
                continue;
            }
            let data = segment.data(endian, elf).map_err(|_| LoadError::Damaged)?;
            let (address, size) = (segment.p_paddr(endian).into(), segment.p_filesz(endian).into());
            let place = memory.bytes_mut(saturate(address), saturate(size));
            place.ok_or(LoadError::OutsideRam { address, size })?.copy_from_slice(data);
        }
        Ok(memory)
    }

    /// What fetched instructions are decoded as.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    #[inline(always)]
    fn range(&self, address: u32, length: u32) -> Option<Range<usize>> {
        let start = address.wrapping_sub(self.base) as usize;
        Some(start..start.checked_add(length as usize)?)
    }

    #[inline(always)]
    pub fn bytes(&self, address: u32, length: u32) -> Option<&[u8]> {
        self.contents.get(self.range(address, length)?)
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, address: u32, length: u32) -> Option<&mut [u8]> {
        let range = self.range(address, length)?;
        if range.start / 2 < self.decoded.len() {
            self.forget_instructions(range.clone());
        }
        self.contents.get_mut(range)
    }

    #[cold]
    fn forget_instructions(&mut self, written: Range<usize>) {
        let end = written.end.div_ceil(2).min(self.decoded.len());
        self.decoded[(written.start / 2).saturating_sub(1)..end].fill(None);
    }

    #[cold]
    fn decode_at(&mut self, offset: usize) -> Option<(Instruction, u8)> {
        let (instruction, length) = decode(self.contents.get(offset..)?, self.isa)?;
        let entry = Some((instruction, length as u8));
        if offset < PREDECODED_BYTES {
            self.decoded.resize(self.decoded.len().max(offset / 2 + 2), None);
            self.decoded[offset / 2] = entry;
        }
        entry
    }
}

impl Bus for Memory {
    #[inline(always)]
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        let offset = address.wrapping_sub(self.base) as usize;
        if !offset.is_multiple_of(2) {
            return None;
        }
        let (instruction, length) = match self.decoded.get(offset / 2) {
            Some(&Some(entry)) => entry,
            _ => self.decode_at(offset)?,
        };
        Some((instruction, length.into()))
    }

    #[inline(always)]
    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..bytes.into())?.copy_from_slice(self.bytes(address, bytes.into())?);
        Some(u64::from_le_bytes(word))
    }

    #[inline(always)]
    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let word = value.to_le_bytes();
        self.bytes_mut(address, bytes.into())?.copy_from_slice(word.get(..bytes.into())?);
        Some(())
    }
}
