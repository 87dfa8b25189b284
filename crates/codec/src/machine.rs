//! Calls the routines of a runtime that is linked by itself.

use crate::Error;
use memloom_objects::image::Symbols;
use memloom_records::{Layout, symbols};
use memloom_riscv::target::RiscV;
use memloom_riscv::{Instruction, Op, Register};
use memloom_sim::{Bus, Hart, Memory, RETURN_SENTINEL};
use std::ops::Range;

/// The most instructions that encoding or decoding one word may take.
const STEP_LIMIT: u32 = 1_000_000;
const STACK_BOTTOM: &str = "__memloom_stack";
const STACK_TOP: &str = "__memloom_stack_top";
const BYTEWISE: &str = "__memloom_bytewise";

/// How much protected memory the samples use.
pub const SAMPLE_BYTES: u32 = 1 << 20;

/// Where it starts. Its cells lie in RAM that the runtime itself does not use.
pub fn sample_area(layout: Layout) -> u32 {
    match layout {
        Layout::Split => 0x8200_0000,
        Layout::Interleaved => 0xc100_0000,
    }
}

pub struct Machine {
    pub memory: Memory,
    pub target: RiscV,
    symbols: Symbols,
    distance: u32,
    encode: u32,
    decode: u32,
    fault: u32,
    pub stack: Range<u32>,
    /// The runtime's data, with the stack in it.
    pub data: Range<u32>,
}

/// How a call went wrong, as the end of a sentence.
pub type Mishap = String;

/// Sees each instruction, with the hart before and after it.
pub type Watch<'a> = &'a mut dyn FnMut(Instruction, &Hart, &Hart);

impl Machine {
    pub fn new(probe: &[u8], layout: Layout) -> Result<Self, Error> {
        let (symbols, memory) = (Symbols::parse(probe)?, Memory::from_elf(probe)?);
        let address = |name| find(&symbols, name);
        Ok(Self {
            target: RiscV { isa: memory.isa(), layout },
            memory,
            distance: address(symbols::DISTANCE)?,
            encode: address(symbols::ENCODE)?,
            decode: address(symbols::DECODE)?,
            fault: address(symbols::FAULT)?,
            stack: address(STACK_BOTTOM)?..address(STACK_TOP)?,
            data: address(symbols::RUNTIME_DATA)?..address(symbols::RUNTIME_DATA_END)?,
            symbols,
        })
    }

    pub fn word_bytes(&self) -> u8 {
        self.target.isa.xlen.bytes()
    }

    pub fn address(&self, name: &str) -> Result<u32, Error> {
        find(&self.symbols, name)
    }

    /// The routine that does what `op` does. It takes the address, any value to store, and the
    /// second address.
    pub fn routine(&self, op: Op) -> Result<u32, Error> {
        self.address(&format!("__memloom_{}", op.mnemonic()))
    }

    pub fn declares_bytewise(&mut self) -> Result<bool, Error> {
        Ok(self.memory.load(self.address(BYTEWISE)?, 4) == Some(1))
    }

    pub fn cells(&self, word: u32) -> [u32; 2] {
        self.target.layout.cells(word, self.word_bytes(), self.distance)
    }

    pub fn second_address(&self, address: u32) -> u32 {
        self.cells(address)[usize::from(self.target.layout == Layout::Split)]
    }

    pub fn call(
        &mut self,
        function: u32,
        arguments: &[u64],
        mut watch: Option<Watch>,
    ) -> Result<[u64; 2], Mishap> {
        let mut hart = Hart::new(self.target.isa);
        hart.pc = function;
        hart.set(Register::RA, RETURN_SENTINEL.into());
        hart.set(Register::SP, self.stack.end.into());
        hart.set(Register::GP, self.distance.into());
        for (&argument, number) in arguments.iter().zip(10..) {
            hart.set(Register::from_field(number), argument);
        }
        // The rest is for the runtime's own frames.
        let stack_limit = self.stack.len() as u32 / 4 * 3;
        for _ in 0..STEP_LIMIT {
            if hart.pc == RETURN_SENTINEL {
                return Ok([hart.get(Register::A0), hart.get(Register::A1)]);
            } else if hart.pc == self.fault {
                return Err("calls ml_fault".to_owned());
            } else if hart.get(Register::SP) < (self.stack.end - stack_limit).into() {
                return Err(format!("takes over {stack_limit} bytes of stack"));
            }
            let before = watch.is_some().then(|| hart.clone());
            let done = hart.step(&mut self.memory).map_err(|trap| format!("crashes ({trap})"))?;
            if let Some((watch, before)) = watch.as_mut().zip(before) {
                watch(done, &before, &hart);
            }
        }
        Err(format!("does not finish within {STEP_LIMIT} instructions"))
    }

    pub fn encode(&mut self, value: u64, address: u32) -> Result<[u64; 2], Error> {
        let cells = self.call(self.encode, &[value, address.into()], None);
        cells.map_err(|outcome| Error::NotEncoded { value, address, outcome })
    }

    pub fn decode(&mut self, [first, second]: [u64; 2], address: u32) -> Result<u64, Mishap> {
        Ok(self.call(self.decode, &[first, second, address.into()], None)?[0])
    }

    /// Puts a value in the word at `address`.
    pub fn put(&mut self, address: u32, value: u64) -> Result<(), Error> {
        for (cell, contents) in self.cells(address).into_iter().zip(self.encode(value, address)?) {
            self.memory.store(cell, self.word_bytes(), contents);
        }
        Ok(())
    }

    /// Values that tend to be special, then seeded random ones; each with the address of a word.
    pub fn samples(&self, count: usize) -> impl Iterator<Item = (u64, u32)> + use<> {
        let (bytes, area) = (u32::from(self.word_bytes()), sample_area(self.target.layout));
        let mut random = fastrand::Rng::with_seed(0x6d65_6d6c_6f6f_6d00);
        let bits =
            (0..8 * bytes).flat_map(|bit| [1 << bit, !(1 << bit), (1 << bit) - 1, u64::MAX << bit]);
        let repeated = (0..=255).map(|byte| u64::from_le_bytes([byte; 8]));
        let special = [0, 1, u64::MAX].into_iter().chain(bits).chain(repeated).map(Some);
        special.chain(std::iter::repeat(None)).take(count).map(move |value| {
            let value = value.unwrap_or_else(|| random.u64(..)) & u64::MAX >> (64 - 8 * bytes);
            (value, area + bytes * random.u32(..SAMPLE_BYTES / bytes))
        })
    }
}

fn find(symbols: &Symbols, name: &str) -> Result<u32, Error> {
    symbols.address(name).ok_or_else(|| Error::MissingSymbol(name.to_owned()))
}
