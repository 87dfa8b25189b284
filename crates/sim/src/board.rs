//! A whole run: the part of QEMU's `virt` board that a program without interrupts needs.

use crate::bits::saturate;
use crate::memory::RAM_START;
use crate::semihosting::{Host, Reply};
use crate::{Bus, Hart, LoadError, Memory, Trap};
use memloom_riscv::{Instruction, Memory as Access, Op, Register, SEMIHOSTING_CALL, Xlen};
use std::io::{self, Read, Write};

const UART: u32 = 0x1000_0000;
const UART_LINE_CONTROL: u32 = UART + 3;
const UART_LINE_STATUS: u32 = UART + 5;
const UART_LAST: u32 = UART + 7;
const TRANSMITTER_IDLE: u64 = 0x60;
/// While this bit of the line control is set, the first register is the baud rate's divisor.
const DIVISOR_LATCH: u64 = 0x80;

#[derive(Clone, Debug)]
pub struct RunOptions {
    /// What the program receives when it asks for its command line.
    pub command_line: String,
    /// Where start-up ends and the program begins. Without it, everything counts as the program.
    pub count_from: Option<u32>,
    /// The number of instructions after which the run is given up.
    pub limit: u64,
}

/// An AMO counts as a load and as a store, and a push or a pop as one for each register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub instructions: u64,
    pub loads: u64,
    pub stores: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub status: i32,
    pub start_up: Counts,
    pub program: Counts,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{0}, and the program has no trap handler")]
    Unhandled(Trap),
    #[error("the program had not ended after {limit} instructions; it was at {pc:#010x}")]
    Limit { limit: u64, pc: u32 },
    #[error("semihosting call {number:#x} at {pc:#010x} is not supported")]
    UnsupportedCall { number: u32, pc: u32 },
    #[error("cannot use the console: {0}")]
    Console(#[from] io::Error),
}

struct Board<'a> {
    memory: Memory,
    host: Host<'a>,
    line_control: u64,
    uart_error: Option<io::Error>,
}

impl Board<'_> {
    #[cold]
    fn load_device(&self, address: u32) -> Option<u64> {
        match address {
            UART_LINE_STATUS => Some(TRANSMITTER_IDLE),
            UART_LINE_CONTROL => Some(self.line_control),
            UART..=UART_LAST => Some(0),
            _ => None,
        }
    }

    #[cold]
    fn store_device(&mut self, address: u32, value: u8) -> Option<()> {
        match address {
            UART if self.line_control & DIVISOR_LATCH == 0 => {
                // Refusing the store is the way out of the core; the error then ends the run.
                self.uart_error = self.host.stdout.write_all(&[value]).err();
                return self.uart_error.is_none().then_some(());
            }
            UART_LINE_CONTROL => self.line_control = value.into(),
            UART..=UART_LAST => {}
            _ => return None,
        }
        Some(())
    }

    fn is_semihosting_call(&mut self, pc: u32) -> bool {
        let words = [pc.wrapping_sub(4), pc, pc.wrapping_add(4)];
        words.map(|address| self.memory.load(address, 4))
            == SEMIHOSTING_CALL.map(|word| Some(word.into()))
    }

    /// The `mepc`, `mcause` and `mtval` of a trap.
    fn describe(&mut self, pc: u32, trap: Trap) -> Option<(u64, u64, u64)> {
        let (cause, value) = match trap {
            Trap::Jump { address, .. } => return Some((address, 1, address)),
            Trap::Fetch { pc } | Trap::Illegal { pc } => match self.memory.load(pc, 2) {
                None => (1, pc.into()),
                Some(half) if half & 3 != 3 => (2, half),
                Some(_) => (2, self.memory.load(pc, 4)?),
            },
            Trap::Breakpoint { .. } => (3, 0),
            Trap::Misaligned { pc, address } => (
                if matches!(self.memory.fetch(pc)?.0.op, Op::LrW | Op::LrD) { 4 } else { 6 },
                address,
            ),
            Trap::Load { address, .. } => (5, address),
            Trap::Store { address, .. } => (7, address),
            Trap::EnvironmentCall { .. } => (11, 0),
            Trap::Limit { .. } | Trap::Arguments { .. } => return None,
        };
        Some((pc.into(), cause, value))
    }

    /// Serves or delivers a trap. Returns the program's status if it has ended.
    #[cold]
    fn handle(&mut self, hart: &mut Hart, trap: Trap) -> Result<Option<i32>, RunError> {
        if let Some(error) = self.uart_error.take() {
            return Err(error.into());
        }
        let pc = hart.pc;
        if matches!(trap, Trap::Breakpoint { .. }) && self.is_semihosting_call(pc) {
            let (number, parameter) =
                (hart.get(Register::A0) as u32, saturate(hart.get(Register::A1)));
            match self.host.serve(&mut self.memory, number, parameter)? {
                Reply::Value(value) => hart.set(Register::A0, value),
                Reply::Exit(status) => return Ok(Some(status)),
                Reply::Unsupported => return Err(RunError::UnsupportedCall { number, pc }),
            }
            hart.pc = pc.wrapping_add(4);
            return Ok(None);
        }
        // QEMU would trap for ever; saying why is more use.
        let handler = saturate(hart.control.handler());
        if handler == pc || self.memory.fetch(handler).is_none() {
            return Err(RunError::Unhandled(trap));
        }
        let (place, cause, value) = self.describe(pc, trap).ok_or(RunError::Unhandled(trap))?;
        hart.control.enter_trap(place, cause, value);
        hart.pc = handler;
        Ok(None)
    }

    /// Runs until the program ends, giving its status, or until `pc` is `stop`.
    fn run_until(
        &mut self,
        hart: &mut Hart,
        stop: Option<u32>,
        limit: u64,
    ) -> Result<(Option<i32>, Counts), RunError> {
        let mut counts = Counts::default();
        let run_to_trap = match hart.isa().xlen {
            Xlen::Rv32 => Self::run_to_trap::<4>,
            Xlen::Rv64 => Self::run_to_trap::<8>,
        };
        while let Err(trap) = run_to_trap(self, hart, stop, limit, &mut counts) {
            if let Some(status) = self.handle(hart, trap)? {
                return Ok((Some(status), counts));
            }
        }
        Ok((None, counts))
    }

    /// The inner loop, apart so that its variables stay in registers.
    #[inline(never)]
    fn run_to_trap<const WORD: u8>(
        &mut self,
        hart: &mut Hart,
        stop: Option<u32>,
        limit: u64,
        counts: &mut Counts,
    ) -> Result<(), Trap> {
        // No instruction has an odd address.
        let (mut pc, stop) = (hart.pc, stop.unwrap_or(1));
        let Counts { mut instructions, mut loads, mut stores } = *counts;
        let result = loop {
            if pc == stop || instructions >= limit {
                break Ok(());
            }
            instructions += 1;
            let Some((instruction, length)) = self.fetch(pc) else { break Err(Trap::Fetch { pc }) };
            match hart.execute_at::<WORD>(pc, self, instruction, length) {
                Ok(next) => pc = next,
                Err(trap) => break Err(trap),
            }
            loads += u64::from(ACCESSES[instruction.op as usize][0]);
            stores += u64::from(ACCESSES[instruction.op as usize][1]);
        };
        let [popped, pushed] = std::mem::take(&mut hart.stack_accesses);
        hart.pc = pc;
        *counts = Counts { instructions, loads: loads + popped, stores: stores + pushed };
        result
    }
}

/// The loads and stores of each operation. A table spares the inner loop a second dispatch.
const ACCESSES: [[u8; 2]; Op::ALL.len()] = {
    let mut table = [[0; 2]; Op::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        let op = Op::ALL[index];
        table[op as usize] = match (op, op.memory()) {
            (Op::LrW | Op::LrD, _) | (_, Some(Access::Load { .. } | Access::LoadFloat { .. })) => {
                [1, 0]
            }
            (Op::ScW | Op::ScD, _)
            | (_, Some(Access::Store { .. } | Access::StoreFloat { .. })) => [0, 1],
            (_, Some(Access::Atomic { .. })) => [1, 1],
            // The hart counts those of a push or a pop, whose number varies.
            (_, None | Some(Access::Stack)) => [0, 0],
        };
        index += 1;
    }
    table
};

impl Bus for Board<'_> {
    #[inline(always)]
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        self.memory.fetch(address)
    }

    #[inline(always)]
    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        self.memory.load(address, bytes).or_else(|| self.load_device(address))
    }

    #[inline(always)]
    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        self.memory.store(address, bytes, value).or_else(|| self.store_device(address, value as u8))
    }
}

/// Runs a program as QEMU with `-M virt -bios none -semihosting` does: from the start
/// of RAM, whatever its entry point. The UART and the semihosting console write to `stdout`. The
/// program can open, rename and remove the host's files.
pub fn run(
    elf: &[u8],
    options: RunOptions,
    stdin: &mut dyn Read,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<Outcome, RunError> {
    let RunOptions { command_line, count_from, limit } = options;
    let host = Host::new(command_line, stdin, stdout, stderr);
    let mut board =
        Board { memory: Memory::from_elf(elf)?, host, line_control: 0, uart_error: None };
    let mut hart = Hart::new(board.memory.isa());
    hart.control.switch_float_off();
    hart.pc = RAM_START;
    let (mut status, start_up) =
        board.run_until(&mut hart, Some(count_from.unwrap_or(RAM_START)), limit)?;
    let mut program = Counts::default();
    if status.is_none() {
        (status, program) = board.run_until(&mut hart, None, limit - start_up.instructions)?;
    }
    board.host.stdout.flush()?;
    Ok(Outcome { status: status.ok_or(RunError::Limit { limit, pc: hart.pc })?, start_up, program })
}
