//! What a loader takes from an ELF file.

use memloom_riscv::{Isa, Xlen, architecture_attribute};
use object::elf::{EM_RISCV, ET_EXEC, FileHeader32, FileHeader64, PT_LOAD, SHT_RISCV_ATTRIBUTES};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{FileKind, LittleEndian};

pub const RAM_START: u32 = 0x8000_0000;
pub const RAM_BYTES: u32 = 128 << 20;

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
    #[error("it has no code at {RAM_START:#010x}")]
    NoStart,
}

/// The value of `Tag_RISCV_arch` in an ELF file of either class.
pub fn architecture(elf: &[u8]) -> Option<&str> {
    architecture_in::<FileHeader32<_>>(elf).or_else(|| architecture_in::<FileHeader64<_>>(elf))
}

fn architecture_in<Header: FileHeader<Endian = LittleEndian>>(elf: &[u8]) -> Option<&str> {
    let sections = Header::parse(elf).ok()?.section_headers(LittleEndian, elf).ok()?;
    let section =
        sections.iter().find(|each| each.sh_type(LittleEndian) == SHT_RISCV_ATTRIBUTES)?;
    architecture_attribute(section.data(LittleEndian, elf).ok()?)
}

pub(crate) struct Image<'a> {
    pub isa: Isa,
    /// By physical address. Each lies in the board's RAM.
    pub segments: Vec<(u32, &'a [u8])>,
}

impl<'a> Image<'a> {
    pub fn parse(elf: &'a [u8]) -> Result<Self, LoadError> {
        match FileKind::parse(elf) {
            Ok(FileKind::Elf32) => Self::parse_as::<FileHeader32<_>>(elf, Xlen::Rv32),
            Ok(FileKind::Elf64) => Self::parse_as::<FileHeader64<_>>(elf, Xlen::Rv64),
            _ => Err(LoadError::NotAProgram),
        }
    }

    fn parse_as<Header>(elf: &'a [u8], xlen: Xlen) -> Result<Self, LoadError>
    where
        Header: FileHeader<Endian = LittleEndian>,
    {
        let endian = LittleEndian;
        let header = Header::parse(elf).map_err(|_| LoadError::NotAProgram)?;
        if header.e_machine(endian) != EM_RISCV || header.e_type(endian) != ET_EXEC {
            return Err(LoadError::NotAProgram);
        }
        let mut segments = Vec::new();
        for segment in header.program_headers(endian, elf).map_err(|_| LoadError::Damaged)? {
            if segment.p_type(endian) != PT_LOAD || segment.p_filesz(endian).into() == 0 {
                continue;
            }
            let data = segment.data(endian, elf).map_err(|_| LoadError::Damaged)?;
            let (address, size): (u64, _) = (segment.p_paddr(endian).into(), data.len() as u64);
            if address.wrapping_sub(RAM_START.into()).saturating_add(size) > RAM_BYTES.into() {
                return Err(LoadError::OutsideRam { address, size });
            }
            segments.push((address as u32, data));
        }
        Ok(Self { isa: Isa::of(xlen, architecture(elf)), segments })
    }
}
