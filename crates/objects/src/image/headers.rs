//! The three tables of an executable, in one form for both classes.

use memloom_riscv::Xlen;
use object::read::elf as read;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use object::{LittleEndian, elf};

use crate::Error;
use crate::elf::{Header32, Header64, class_of};

pub struct Headers {
    encoder: Encoder<LittleEndian>,
    file: FileHeader,
    layout: FileHeaderLayout,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
}

/// Returns where the bytes start, which suits any table.
pub fn append(file: &mut Vec<u8>, bytes: &[u8]) -> u64 {
    let offset = file.len().next_multiple_of(8);
    file.resize(offset, 0);
    file.extend_from_slice(bytes);
    offset as u64
}

impl Headers {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        match class_of(bytes)? {
            Xlen::Rv32 => Self::parse_class::<Header32>(bytes),
            Xlen::Rv64 => Self::parse_class::<Header64>(bytes),
        }
    }

    fn parse_class<H: read::FileHeader<Endian = LittleEndian>>(
        bytes: &[u8],
    ) -> Result<Self, Error> {
        let header = H::parse(bytes)?;
        if header.e_type(LittleEndian) != elf::ET_EXEC {
            return Err(Error::Unsupported("ELF that is not an executable".to_owned()));
        }
        let segments = header.program_headers(LittleEndian, bytes)?.iter();
        let sections = header.section_headers(LittleEndian, bytes)?.iter();
        Ok(Headers {
            encoder: Encoder::new(LittleEndian, header.is_type_64(), elf::EM_RISCV),
            file: FileHeader::from_raw(LittleEndian, header),
            layout: FileHeaderLayout::from_raw(LittleEndian, header, bytes)?,
            segments: segments.map(|raw| ProgramHeader::from_raw(LittleEndian, raw)).collect(),
            sections: sections.map(|raw| SectionHeader::from_raw(LittleEndian, raw)).collect(),
        })
    }

    /// Appends a longer copy of the table of names, and returns the new name's offset in it.
    pub fn add_section_name(&mut self, file: &mut Vec<u8>, name: &str) -> Result<u32, Error> {
        let damaged = || Error::Damaged("its sections have no names".to_owned());
        let table = self.sections.get_mut(self.layout.shstrtab_index as usize);
        let table = table.filter(|table| table.sh_type == elf::SHT_STRTAB).ok_or_else(damaged)?;
        let rest = file.get(table.sh_offset as usize..).ok_or_else(damaged)?;
        let old = rest.get(..table.sh_size as usize).ok_or_else(damaged)?;
        let (offset, names) = (old.len() as u32, [old, name.as_bytes(), b"\0"].concat());
        (table.sh_offset, table.sh_size) = (append(file, &names), names.len() as u64);
        Ok(offset)
    }

    /// For tables that have grown.
    pub fn make_room_at_the_end(&mut self, file: &mut Vec<u8>) {
        let mut room = |count: usize, size: u64| append(file, &vec![0; count * size as usize]);
        self.layout.e_phoff = room(self.segments.len(), self.encoder.program_header_size());
        self.layout.e_shoff = room(self.sections.len(), self.encoder.section_header_size());
    }

    pub fn write(mut self, file: &mut [u8]) -> Result<(), Error> {
        self.layout.segment_num = self.segments.len() as u32;
        self.layout.section_num = self.sections.len() as u32;
        let (mut header, mut segments, mut sections) = (Vec::new(), Vec::new(), Vec::new());
        self.encoder.file_header(&mut header, &self.file, &self.layout)?;
        for segment in &self.segments {
            self.encoder.program_header(&mut segments, segment);
        }
        if let Some((_, proper)) = self.sections.split_first() {
            self.encoder.null_section_header(&mut sections, &self.layout);
            proper.iter().for_each(|section| self.encoder.section_header(&mut sections, section));
        }
        let tables =
            [(0, header), (self.layout.e_phoff, segments), (self.layout.e_shoff, sections)];
        for (offset, table) in tables {
            let room = file.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..table.len()));
            let damaged = || Error::Damaged("a table lies past its end".to_owned());
            room.ok_or_else(damaged)?.copy_from_slice(&table);
        }
        Ok(())
    }
}
