use crate::Bus;
use crate::image::{Image, LoadError, RAM_BYTES, RAM_START};
use memloom_riscv::{Instruction, Isa, decode};
use std::ops::Range;

/// Code further into memory than this is decoded at every fetch, which bounds the table's size.
const PREDECODED_BYTES: usize = 16 << 20;

/// One range of RAM, for a [`Hart`](crate::Hart) that runs without a board.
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
        let Image { isa, segments } = Image::parse(elf)?;
        let mut memory = Self::new(RAM_START, RAM_BYTES, isa);
        for (address, data) in segments {
            memory.contents[(address - RAM_START) as usize..][..data.len()].copy_from_slice(data);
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
