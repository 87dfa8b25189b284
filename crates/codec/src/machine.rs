//! Calls the routines of a linked runtime.

use crate::Error;
use memloom_objects::image::Symbols;
use memloom_records::symbols;
use memloom_riscv::{Instruction, Op, Register};
use memloom_sim::{Bus, Hart, Memory, RETURN_SENTINEL};

/// The most instructions that encoding or decoding one word may take.
const STEP_LIMIT: u32 = 1_000_000;
const STACK_BOTTOM: &str = "__memloom_stack";
const STACK_TOP: &str = "__memloom_stack_top";
const BYTEWISE: &str = "__memloom_bytewise";

pub struct Machine {
    pub memory: Memory,
    symbols: Symbols,
    pub distance: u32,
    encode: u32,
    decode: u32,
    fault: u32,
    stack: std::ops::Range<u32>,
}

/// How a call went wrong, as the end of a sentence.
pub type Mishap = String;

impl Machine {
    pub fn new(elf: &[u8]) -> Result<Self, Error> {
        let symbols = Symbols::parse(elf)?;
        let address = |name| find(&symbols, name);
        Ok(Self {
            memory: Memory::from_elf(elf)?,
            distance: address(symbols::DISTANCE)?,
            encode: address(symbols::ENCODE)?,
            decode: address(symbols::DECODE)?,
            fault: address(symbols::FAULT)?,
            stack: address(STACK_BOTTOM)?..address(STACK_TOP)?,
            symbols,
        })
    }

    pub fn address(&self, name: &str) -> Result<u32, Error> {
        find(&self.symbols, name)
    }

    /// The routine that does what `op` does: it takes the address, and any value to store.
    pub fn routine(&self, op: Op) -> Result<u32, Error> {
        self.address(&format!("__memloom_{}", op.mnemonic()))
    }

    pub fn declares_bytewise(&mut self) -> Result<bool, Error> {
        Ok(self.memory.load(self.address(BYTEWISE)?, 4) == Some(1))
    }

    /// Runs a function. `watch` sees each instruction, with the hart before and after it.
    pub fn call(
        &mut self,
        function: u32,
        arguments: &[u32],
        mut watch: impl FnMut(Instruction, &Hart, &Hart),
    ) -> Result<[u32; 2], Mishap> {
        let mut hart = Hart::default();
        hart.pc = function;
        hart.set(Register::RA, RETURN_SENTINEL);
        hart.set(Register::SP, self.stack.end);
        hart.set(Register::GP, self.distance);
        for (&argument, number) in arguments.iter().zip(10..) {
            hart.set(Register::from_field(number), argument);
        }
        for _ in 0..STEP_LIMIT {
            if hart.pc == RETURN_SENTINEL {
                return Ok([hart.get(Register::A0), hart.get(Register::A1)]);
            } else if hart.pc == self.fault {
                return Err("calls ml_fault".to_owned());
            } else if hart.get(Register::SP) < self.stack.start + self.stack.len() as u32 / 4 {
                return Err(format!("takes over {} bytes of stack", self.stack.len() / 4 * 3));
            }
            let before = hart.clone();
            let done = hart.step(&mut self.memory).map_err(|trap| format!("crashes ({trap})"))?;
            watch(done, &before, &hart);
        }
        Err(format!("does not finish within {STEP_LIMIT} instructions"))
    }

    pub fn encode(&mut self, value: u32, address: u32) -> Result<[u32; 2], Error> {
        let cells = self.call(self.encode, &[value, address], |_, _, _| ());
        cells.map_err(|outcome| Error::NotEncoded { value, address, outcome })
    }

    pub fn decode(&mut self, [first, second]: [u32; 2], address: u32) -> Result<u32, Mishap> {
        Ok(self.call(self.decode, &[first, second, address], |_, _, _| ())?[0])
    }

    /// Puts a value in the word at `address`.
    pub fn put(&mut self, address: u32, value: u32) -> Result<(), Error> {
        let [first, second] = self.encode(value, address)?;
        self.memory.store(address, 4, first);
        self.memory.store(address + self.distance, 4, second);
        Ok(())
    }
}

fn find(symbols: &Symbols, name: &str) -> Result<u32, Error> {
    symbols.address(name).ok_or_else(|| Error::MissingSymbol(name.to_owned()))
}

/// Values that tend to be special, then seeded random ones; each with the address of a word.
pub fn samples(count: usize) -> impl Iterator<Item = (u32, u32)> {
    let mut random = fastrand::Rng::with_seed(0x6d65_6d6c_6f6f_6d00);
    let bits = (0..32).flat_map(|bit| [1 << bit, !(1 << bit), (1 << bit) - 1, u32::MAX << bit]);
    let bytes = (0..=255).map(|byte| byte * 0x0101_0101);
    let special = [0, 1, u32::MAX].into_iter().chain(bits).chain(bytes).map(Some);
    special.chain(std::iter::repeat(None)).take(count).map(move |value| {
        (value.unwrap_or_else(|| random.u32(..)), SAMPLE_AREA + 4 * random.u32(..SAMPLE_WORDS))
    })
}

/// Where the runtime, linked by itself, has nothing; and the same a distance D further.
const SAMPLE_AREA: u32 = 0x8200_0000;
const SAMPLE_WORDS: u32 = 1 << 16;

pub fn is_sample_cell(address: u32, distance: u32) -> bool {
    [SAMPLE_AREA, SAMPLE_AREA + distance]
        .iter()
        .any(|&area| address.wrapping_sub(area) < 4 * SAMPLE_WORDS)
}
