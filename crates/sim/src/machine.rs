//! A hart on the board: one that can be run for a while, watched, copied and compared.
//!
//! Time is the number of instructions that have been started since reset. A run depends on nothing
//! but the machine's state and its [`World`]: not on where it was stopped, nor on whether it was
//! watched.

use crate::blocks::{Blocks, Halt};
use crate::devices::{Devices, SOFTWARE_PENDING, TIMER_PENDING};
use crate::image::{Image, RAM_START};
use crate::ram::{Line, Ram};
use crate::semihosting::Host;
use crate::{Hart, LoadError, Log, Step, Trap, World};
use memloom_riscv::Instruction;
use rustc_hash::FxHashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{0}, and the program has no trap handler")]
    Unhandled(Trap),
    #[error("the program had not ended after {limit} instructions; it was at {pc:#010x}")]
    Limit { limit: u64, pc: u32 },
    #[error("the program waits at {pc:#010x} for an interrupt that nothing can raise")]
    Asleep { pc: u32 },
    #[error("semihosting call {number:#x} at {pc:#010x} is not supported")]
    UnsupportedCall { number: u32, pc: u32 },
    #[error("cannot use the console")]
    Console(#[from] io::Error),
}

/// Why a machine has stopped. It can go on after all but an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Exited(i32),
    TimeIsUp,
    /// It stands before the instruction. [`Machine::step`] passes it.
    Breakpoint,
    /// It stands at the start of the handler.
    Trapped(Trap),
    /// The instruction at `pc` has made an access on the wrong side of the [`Border`].
    Strayed {
        pc: u32,
        address: u32,
        is_store: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Inside,
    Outside,
    Either,
}

/// Divides the addresses in two.
#[derive(Clone)]
pub struct Border {
    pub inside: Vec<Range<u32>>,
    /// What counts as both sides.
    pub neutral: Vec<Range<u32>>,
    /// Where the accesses of the instruction at a pc should land.
    pub side_of: Arc<dyn Fn(u32) -> Side + Send + Sync>,
}

/// All of a machine but its RAM.
#[derive(Clone)]
pub(crate) struct State {
    pub hart: Hart,
    pub time: u64,
    pub devices: Devices,
    pub host: Host,
    pub last_use_of_time: Option<u64>,
}

/// A machine's state, with the RAM that has changed since the snapshot before.
pub struct Snapshot {
    state: State,
    lines: Vec<(u32, Line)>,
}

impl Snapshot {
    pub fn time(&self) -> u64 {
        self.state.time
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.lines)
    }

    /// Makes this one serve without the one before it.
    pub fn absorb(&mut self, earlier: Self) {
        let own: FxHashSet<u32> = self.lines.iter().map(|(line, _)| *line).collect();
        self.lines.extend(earlier.lines.into_iter().filter(|(line, _)| !own.contains(line)));
    }
}

pub struct Machine {
    pub(crate) state: State,
    pub ram: Ram,
    pub(crate) blocks: Blocks,
    pub(crate) log: Log,
}

impl Machine {
    /// At reset. As QEMU with `-M virt -bios none` does, it starts at the start of RAM, whatever
    /// the program's entry point.
    pub fn new(elf: &[u8]) -> Result<Self, LoadError> {
        let Image { isa, segments } = Image::parse(elf)?;
        let mut ram = Ram::new();
        for (address, bytes) in segments {
            ram.write(address, bytes);
        }
        ram.forget_changes();
        if ram.load(RAM_START, 4) == Some(0) {
            return Err(LoadError::NoStart);
        }
        let mut hart = Hart::new(isa);
        hart.control.switch_float_off();
        hart.pc = RAM_START;
        let (devices, host) = Default::default();
        let state = State { hart, time: 0, devices, host, last_use_of_time: None };
        Ok(Self { state, ram, blocks: Blocks::new(isa), log: Log::default() })
    }

    #[inline]
    pub fn hart(&self) -> &Hart {
        &self.state.hart
    }

    pub fn hart_mut(&mut self) -> &mut Hart {
        &mut self.state.hart
    }

    #[inline]
    pub fn time(&self) -> u64 {
        self.state.time
    }

    /// The last time at which it mattered to the program what the time was on the board. The
    /// host's clock is the [`World`]'s.
    pub fn last_use_of_time(&self) -> Option<u64> {
        if self.may_be_interrupted() { Some(self.time()) } else { self.state.last_use_of_time }
    }

    /// Whether `mie` has any interrupt switched on.
    #[inline]
    pub fn may_be_interrupted(&self) -> bool {
        self.hart().control.interrupt_enable != 0
    }

    pub fn set_breakpoints(&mut self, addresses: impl IntoIterator<Item = u32>) {
        self.blocks.breakpoints = addresses.into_iter().collect();
        self.blocks.forget(&mut self.ram);
    }

    pub fn set_border(&mut self, border: Border) {
        self.ram.draw_border(&border.inside, &border.neutral);
        self.blocks.border = Some(border);
        self.blocks.forget(&mut self.ram);
    }

    /// The instruction at `pc`, and its length.
    pub fn instruction(&mut self, pc: u32) -> Option<(Instruction, u32)> {
        self.forget_stale_code();
        self.blocks.instruction(&mut self.ram, pc)
    }

    #[inline]
    fn forget_stale_code(&mut self) {
        if self.ram.is_code_stale {
            self.blocks.forget(&mut self.ram);
        }
    }

    /// Runs until the time is `until`, at the most.
    pub fn run(&mut self, world: &mut dyn World, until: u64) -> Result<Stop, RunError> {
        self.run_as::<false>(world, until)
    }

    /// As [`Self::run`], for at most [`Log::STEPS`] instructions, which [`Self::log`] then has.
    /// To change between the two is slow.
    pub fn watch(&mut self, world: &mut dyn World, until: u64) -> Result<Stop, RunError> {
        self.log.restart(self.time());
        self.run_as::<true>(world, until.min(self.time() + Log::STEPS))
    }

    /// As [`Self::run`] for a word of `WORD` bytes, but shows `allows` each instruction with its
    /// time and the state before it. A refusal is a [`Stop::Breakpoint`], and there must be no other.
    #[inline]
    pub fn run_while<const WORD: u8>(
        &mut self,
        world: &mut dyn World,
        until: u64,
        allows: &mut impl FnMut(u64, &Step, &Hart, &Ram) -> bool,
    ) -> Result<Stop, RunError> {
        while self.time() < until {
            self.forget_stale_code();
            let times = self.time()..until.min(self.time().saturating_add(self.take_interrupt()));
            let (hart, ram) = (&mut self.state.hart, &mut self.ram);
            let (time, halt) = self.blocks.run_while::<WORD>(hart, ram, times, allows);
            self.count(time - self.time());
            match halt {
                Halt::TimeIsUp => {}
                Halt::Refused => return Ok(Stop::Breakpoint),
                Halt::NeedsCare => {
                    self.log.restart(time);
                    if let Some(stop) = self.step_with_care(world, &mut |address, _| address)? {
                        return Ok(stop);
                    }
                }
            }
        }
        Ok(Stop::TimeIsUp)
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Runs one instruction, even at a breakpoint, and leaves it in [`Self::log`]. Each of its
    /// accesses goes where `divert` says, given the address and whether it is a store.
    pub fn step(
        &mut self,
        world: &mut dyn World,
        divert: &mut dyn FnMut(u32, bool) -> u32,
    ) -> Result<Stop, RunError> {
        self.log.restart(self.time());
        self.take_interrupt();
        Ok(self.step_with_care(world, divert)?.unwrap_or(Stop::TimeIsUp))
    }

    /// Lets the time of one instruction pass, and goes on behind it.
    pub fn skip(&mut self) {
        self.take_interrupt();
        let pc = self.hart().pc;
        let is_compressed = self.ram.load(pc, 1).is_some_and(|first| first & 3 != 3);
        self.state.hart.pc = pc.wrapping_add(if is_compressed { 2 } else { 4 });
        self.count(1);
    }

    /// Sets all its clocks ahead, or back.
    pub fn shift_time(&mut self, instructions: i64) {
        self.count(instructions as u64);
    }

    #[inline]
    fn count(&mut self, instructions: u64) {
        let State { hart, time, .. } = &mut self.state;
        *time = time.wrapping_add(instructions);
        hart.control.retired = hart.control.retired.wrapping_add(instructions);
    }

    fn run_as<const LOGS: bool>(
        &mut self,
        world: &mut dyn World,
        until: u64,
    ) -> Result<Stop, RunError> {
        if std::mem::replace(&mut self.blocks.logs, LOGS) != LOGS {
            self.blocks.forget(&mut self.ram);
        }
        while self.time() < until {
            self.forget_stale_code();
            let budget = self.take_interrupt().min(until - self.time());
            let (hart, ram, log) = (&mut self.state.hart, &mut self.ram, &mut self.log);
            let done = self.blocks.run::<LOGS>(hart, ram, log, budget);
            self.count(done);
            if done == budget {
                continue;
            }
            if self.blocks.breakpoints.contains(&self.hart().pc) {
                return Ok(Stop::Breakpoint);
            }
            if !LOGS {
                self.log.restart(self.time());
            }
            if let Some(stop) = self.step_with_care(world, &mut |address, _| address)? {
                return Ok(stop);
            }
        }
        Ok(Stop::TimeIsUp)
    }

    /// Enters the handler if an interrupt is due. Returns how many instructions the inner loop can
    /// run before another may be.
    #[inline]
    fn take_interrupt(&mut self) -> u64 {
        if !self.may_be_interrupted() {
            return u64::MAX;
        }
        let State { hart, time, devices, last_use_of_time, .. } = &mut self.state;
        *last_use_of_time = Some(*time);
        let enabled = hart.control.interrupt_enable;
        let due = devices.pending(*time) & enabled;
        if due == 0 {
            let has_timer = enabled & TIMER_PENDING != 0;
            return if has_timer { devices.nanoseconds_to_alarm(*time) } else { u64::MAX };
        }
        if hart.interrupts_enabled() {
            let first = if due & SOFTWARE_PENDING != 0 { SOFTWARE_PENDING } else { TIMER_PENDING };
            let handler = hart.control.enter_interrupt(hart.pc, first.trailing_zeros());
            hart.pc = u32::try_from(handler).unwrap_or(0);
        }
        // Any instruction may unmask it.
        1
    }

    /// Also starts the count of changes afresh.
    pub fn snapshot(&mut self) -> Snapshot {
        let lines = self.ram.changed_lines().iter().map(|&line| (line, *self.ram.line(line)));
        let snapshot = Snapshot { state: self.state.clone(), lines: lines.collect() };
        self.ram.forget_changes();
        snapshot
    }

    /// Moves on to a snapshot of its own run, from no earlier than the snapshot before that.
    pub fn advance_to(&mut self, snapshot: &Snapshot) {
        for (line, contents) in &snapshot.lines {
            self.ram.note_change(*line);
            self.ram.replace_line(*line, contents);
        }
        self.state.clone_from(&snapshot.state);
    }

    /// Tells machines that will [follow](Self::follow) this one what has changed in it.
    pub fn share_changes(&mut self, followers: &mut [&mut Self]) {
        followers.iter_mut().for_each(|follower| follower.note_changes_of(self));
        self.ram.forget_changes();
    }

    /// Counts as changed what has changed in another machine.
    pub fn note_changes_of(&mut self, other: &Self) {
        other.ram.changed_lines().iter().for_each(|&line| self.ram.note_change(line));
    }

    /// Becomes a copy of a machine for the same program that has shared all its changes, in a time
    /// that grows only with the changes of the two.
    pub fn follow(&mut self, leader: &Self) {
        self.ram.revert_to(&leader.ram);
        self.state.clone_from(&leader.state);
    }

    /// As [`Hart::differences`], and `None` also if the devices or the open files differ.
    pub fn differences(&self, other: &Self) -> Option<u32> {
        let (own, other) = (&self.state, &other.state);
        own.hart
            .differences(&other.hart)
            .filter(|_| own.devices == other.devices && own.host == other.host)
    }

    /// How far this one's clocks are ahead of the other's, if all are equally far.
    pub fn lead_over(&self, other: &Self) -> Option<i64> {
        let lead = self.time().wrapping_sub(other.time());
        let retired = self.hart().control.retired.wrapping_sub(other.hart().control.retired);
        (lead == retired).then_some(lead as i64)
    }
}
