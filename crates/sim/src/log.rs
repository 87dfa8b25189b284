//! What a machine has done, for those who watch it.

use memloom_riscv::{Instruction, Op, Register};

/// An instruction that was started.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// If it could not be decoded, this is `unimp` and the length is zero.
    pub instruction: Instruction,
    pub pc: u32,
    pub length: u8,
    /// The marks of the lines of RAM that the inner loop must not access for it.
    pub(crate) avoids: u8,
    /// It went to the trap handler, and did nothing else.
    pub traps: bool,
}

impl Step {
    pub(crate) fn new(pc: u32, decoded: Option<(Instruction, u32)>, traps: bool) -> Self {
        let zero = Register::ZERO;
        let (instruction, length) =
            decoded.unwrap_or((Instruction::new(Op::Unimp, zero, zero, zero, 0), 0));
        Self { instruction, pc, length: length as u8, avoids: 0, traps }
    }
}

/// A load or a store that succeeded, by physical address.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// An index into [`Log::steps`].
    pub step: u32,
    pub address: u32,
    pub bytes: u32,
    pub is_store: bool,
    /// The host made it, in a semihosting call.
    pub is_by_host: bool,
    /// What an instruction stored.
    pub value: u64,
}

impl Access {
    /// The machine fills in the step, here and in [`Self::by_host`].
    #[inline(always)]
    pub(crate) fn new(address: u32, bytes: u8, stored: Option<u64>) -> Self {
        let (is_store, value) = (stored.is_some(), stored.unwrap_or(0));
        Self { step: 0, address, bytes: bytes.into(), is_store, is_by_host: false, value }
    }

    pub(crate) fn by_host(address: u32, bytes: u32, is_store: bool) -> Self {
        Self { step: 0, address, bytes, is_store, is_by_host: true, value: 0 }
    }
}

/// A stretch of a run.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The time of the first step. Each takes one unit.
    pub start: u64,
    pub steps: Vec<Step>,
    pub accesses: Vec<Access>,
    /// Each value that a step has given to `sp`, with that step's index.
    pub stack_pointers: Vec<(u32, u64)>,
    /// The index that a step would have behind the last link that the inner loop is running.
    pub(crate) end_of_chain: u32,
}

impl Log {
    /// So many steps stay in the host's cache while they are read.
    pub const STEPS: u64 = 4096;

    pub(crate) fn restart(&mut self, time: u64) {
        self.start = time;
        self.steps.clear();
        self.accesses.clear();
        self.stack_pointers.clear();
    }
}
