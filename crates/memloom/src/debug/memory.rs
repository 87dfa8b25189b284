//! A stopped program's memory, as the program sees it.
//!
//! The codec is the program's own, and runs on a simulated hart. That reads the codec's tables and
//! state from the program, and keeps what it stores to itself, so looking changes nothing.

use memloom_inject::{Cells, Program};
use memloom_records::symbols;
use memloom_riscv::{Instruction, Register};
use memloom_sim::{Bus, Hart, Ram};
use std::collections::{BTreeMap, HashMap};

/// Cells and the runtime's data are read in blocks of this size, to save round trips.
const BLOCK: u32 = 64;
const INSTRUCTION_LIMIT: u64 = 1 << 20;
const RUNTIME_STACK: [&str; 2] = ["__memloom_stack", "__memloom_stack_top"];

/// Memory as the hardware has it.
pub trait Physical {
    fn read(&mut self, address: u32, length: u32) -> Option<Vec<u8>>;
}

impl Physical for &Ram {
    fn read(&mut self, address: u32, length: u32) -> Option<Vec<u8>> {
        self.bytes(address, length).map(<[u8]>::to_vec)
    }
}

#[derive(Clone, Copy)]
pub enum Word {
    Sound(u64),
    Repairable(u64),
    Damaged,
}

impl Word {
    pub fn value(self) -> Option<u64> {
        match self {
            Self::Sound(value) | Self::Repairable(value) => Some(value),
            Self::Damaged => None,
        }
    }
}

/// `address` is the program's own.
pub fn is_encoded(cells: &Cells, address: u32) -> bool {
    cells.owner(cells.of(address)[0]) == Some((address, false))
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// It holds until the program runs on or is written to.
pub struct View<'a> {
    program: &'a Program<'a>,
    pub cells: &'a Cells,
    pub word_bytes: u32,
    physical: &'a mut dyn Physical,
    blocks: HashMap<u32, Option<Vec<u8>>>,
    /// What the simulated hart has stored.
    stores: BTreeMap<u32, u8>,
    /// The last of `ml_fault` and `ml_repair` that it has reached.
    complaint: Option<&'static str>,
}

impl<'a> View<'a> {
    /// `None` unless the program has a codec.
    pub fn new(program: &'a Program<'a>, physical: &'a mut dyn Physical) -> Option<Self> {
        let (cells, word_bytes) = (program.cells.as_ref()?, program.isa.xlen.bytes().into());
        let (blocks, stores, complaint) = Default::default();
        Some(Self { program, cells, word_bytes, physical, blocks, stores, complaint })
    }

    /// Runs a function of the runtime, and forgets what it stores.
    pub fn call(&mut self, function: &str, arguments: &[u64]) -> Option<[u64; 2]> {
        let before = self.stores.clone();
        let results = self.call_for_good(function, arguments);
        self.stores = before;
        results
    }

    fn call_for_good(&mut self, function: &str, arguments: &[u64]) -> Option<[u64; 2]> {
        let (program, mut hart) = (self.program, Hart::new(self.program.isa));
        hart.set(Register::SP, program.address(RUNTIME_STACK[1])?.into());
        hart.set(Register::GP, self.cells.distance.into());
        self.complaint = None;
        hart.call(self, program.address(function)?, arguments, INSTRUCTION_LIMIT).ok()
    }

    /// Of the word at an aligned address.
    pub fn stored(&mut self, address: u32) -> Option<[u64; 2]> {
        let [first, second] = self.cells.of(address).map(|at| self.load(at, self.word_bytes as u8));
        Some([first?, second?])
    }

    pub fn decode(&mut self, address: u32) -> Option<Word> {
        let [first, second] = self.stored(address)?;
        match (self.call(symbols::DECODE, &[first, second, address.into()]), self.complaint) {
            (Some([value, _]), None) => Some(Word::Sound(value)),
            (Some([value, _]), Some(_)) => Some(Word::Repairable(value)),
            (None, complaint) => (complaint == Some(symbols::FAULT)).then_some(Word::Damaged),
        }
    }

    /// Cuts a range into its parts of encoded words, and the plain stretches between them.
    pub fn parts(&self, address: u32, length: u32) -> Vec<(u32, u32, bool)> {
        let mut parts: Vec<(u32, u32, bool)> = Vec::new();
        for at in address..address.saturating_add(length) {
            let is_in_word = is_encoded(self.cells, at);
            match parts.last_mut() {
                Some((_, length, was_in_word))
                    if *was_in_word == is_in_word && (!is_in_word || at % self.word_bytes != 0) =>
                {
                    *length += 1
                }
                _ => parts.push((at, 1, is_in_word)),
            }
        }
        parts
    }

    /// As many bytes as come before the first that is damaged or out of reach.
    pub fn read(&mut self, address: u32, length: u32) -> Vec<u8> {
        let parts = self.parts(address, length).into_iter();
        let read = |(start, length, is_in_word): (u32, u32, bool)| {
            if !is_in_word {
                return self.physical.read(start, length);
            }
            let offset = start % self.word_bytes;
            let bytes = self.decode(start - offset)?.value()?.to_le_bytes();
            Some(bytes[offset as usize..][..length as usize].to_vec())
        };
        parts.map_while(read).flatten().collect()
    }

    pub fn read_word(&mut self, address: u32) -> Option<u64> {
        let bytes = self.read(address, self.word_bytes);
        (bytes.len() == self.word_bytes as usize).then(|| little_endian(&bytes))
    }

    /// What to write to physical memory, and where, for the program to find these bytes. That
    /// includes the codec's state. `None` for a part of a damaged word.
    pub fn plan_write(mut self, address: u32, bytes: &[u8]) -> Option<Vec<(u32, Vec<u8>)>> {
        let (mut writes, word_bytes) = (Vec::new(), self.word_bytes);
        for (start, length, is_in_word) in self.parts(address, bytes.len() as u32) {
            let part = &bytes[(start - address) as usize..][..length as usize];
            if !is_in_word {
                writes.push((start, part.to_vec()));
                continue;
            }
            let (offset, word) = (start % word_bytes, start - start % word_bytes);
            let old = if length == word_bytes { 0 } else { self.decode(word)?.value()? };
            let mut new = old.to_le_bytes();
            new[offset as usize..][..part.len()].copy_from_slice(part);
            let cells =
                self.call_for_good(symbols::ENCODE, &[u64::from_le_bytes(new), word.into()])?;
            let cells = cells.map(|cell| cell.to_le_bytes()[..word_bytes as usize].to_vec());
            writes.extend(self.cells.of(word).into_iter().zip(cells));
        }
        let [bottom, top] = RUNTIME_STACK.map(|name| self.program.address(name));
        let stack = bottom?..top?;
        let state = self.stores.into_iter().filter(|(at, _)| !stack.contains(at));
        Some(writes.into_iter().chain(state.map(|(at, byte)| (at, vec![byte]))).collect())
    }

    fn byte(&mut self, address: u32) -> Option<u8> {
        let start = address - address % BLOCK;
        self.stores.get(&address).copied().or_else(|| {
            let block =
                self.blocks.entry(start).or_insert_with(|| self.physical.read(start, BLOCK));
            block.as_ref()?.get((address - start) as usize).copied()
        })
    }
}

impl Bus for View<'_> {
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        let is_here = |name: &&str| self.program.address(name) == Some(address);
        self.complaint =
            [symbols::FAULT, symbols::REPAIR].into_iter().find(is_here).or(self.complaint);
        self.program.instruction(address).filter(|_| self.complaint != Some(symbols::FAULT))
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        let bytes = (0..bytes.into()).map(|offset| self.byte(address.wrapping_add(offset)));
        Some(little_endian(&bytes.collect::<Option<Vec<u8>>>()?))
    }

    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let addresses = (0..bytes.into()).map(|offset| address.wrapping_add(offset));
        self.stores.extend(addresses.zip(value.to_le_bytes()));
        Some(())
    }
}
