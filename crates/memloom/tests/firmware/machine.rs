//! A program in the simulator, with its memory set up, whose functions a test can call.

use anyhow::{Result, bail};
use memloom_records::symbols;
use memloom_riscv::Instruction;
use memloom_sim::{Bus, Hart, Memory, Trap};

use crate::program::Program;

/// More instructions than anything here takes, unless it hangs.
pub const LIMIT: u64 = 2_000_000;

pub struct Store {
    pub address: u32,
    pub bytes: u8,
    pub before: u64,
    pub after: u64,
}

/// Memory that notes every store, and refuses to run the code that reports a fault.
pub struct Watched {
    memory: Memory,
    fault: u32,
    pub stores: Vec<Store>,
    /// Changes each instruction as it is fetched.
    pub patch: Option<fn(Instruction) -> Instruction>,
}

impl Watched {
    pub fn is_fault(&self, trap: Trap) -> bool {
        trap == Trap::Fetch { pc: self.fault }
    }

    pub fn undo_stores(&mut self) {
        for Store { address, bytes, before, .. } in self.stores.drain(..).rev() {
            self.memory.store(address, bytes, before);
        }
    }
}

impl Bus for Watched {
    #[inline]
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        let (instruction, length) = self.memory.fetch(address).filter(|_| address != self.fault)?;
        Some((self.patch.map_or(instruction, |patch| patch(instruction)), length))
    }

    #[inline]
    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        self.memory.load(address, bytes)
    }

    #[inline]
    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let before = self.memory.load(address, bytes)?;
        self.stores.push(Store { address, bytes, before, after: value });
        self.memory.store(address, bytes, value)
    }
}

pub struct Machine {
    pub hart: Hart,
    pub bus: Watched,
}

impl Machine {
    pub fn boot(program: &Program) -> Result<Self> {
        let mut memory = Memory::from_elf(&std::fs::read(program.path())?)?;
        let mut hart = Hart::new(memory.isa());
        hart.pc = program.elf.address("__memloom_reset")?;
        // Later, start-up asks the host for arguments, and there is no host.
        let constructors = program.elf.address("__libc_init_array")?;
        let fault = program.elf.address(symbols::FAULT)?;
        for _ in 0..LIMIT {
            if hart.pc == constructors {
                let bus = Watched { memory, fault, stores: Vec::new(), patch: None };
                return Ok(Self { hart, bus });
            }
            hart.step(&mut memory)?;
        }
        bail!("start-up did not reach the constructors")
    }

    pub fn call(&mut self, function: u32, arguments: &[u64]) -> Result<[u64; 2], Trap> {
        self.hart.call(&mut self.bus, function, arguments, LIMIT)
    }
}
