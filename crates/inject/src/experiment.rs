//! One faulty run.
//!
//! It is compared with the golden run from time to time. It has rejoined if the two agree in all
//! that the rest of the golden run depends on. A repair makes the faulty run late; which golden
//! time to compare with is then a guess, and a wrong guess costs only time.

use crate::golden::Run;
use crate::liveness::{Liveness, temporaries};
use crate::sealed::Printed;
use crate::{Error, Fault, Golden, Model, Outcome};
use memloom_records::symbols;
use memloom_riscv::Register;
use memloom_sim::{RAM_BYTES, RAM_START, RunError, Stop};

/// A run hangs if it takes twice the golden run's instructions and this many more.
const GRACE: u64 = 10_000;
/// And this many more for each repair, of which one for each golden instruction counts.
pub(crate) const REPAIR_ALLOWANCE: u64 = 4096;
/// The most instructions from a failed check to the runtime, and from the runtime back.
pub(crate) const STUB_LENGTH: u64 = 8;
/// The most instructions of one encoded access, if the runtime performs it.
pub(crate) const ACCESS_LENGTH: u64 = 1024;
/// The most instructions between the accesses to a word's two cells.
const CELLS_APART: u32 = 64;
const FIRST_PAUSE: u64 = 128;
const MOST_ALIGNMENTS: u64 = 64;

/// The early end of an experiment, so that `?` can carry it.
type Ongoing = Result<(), Outcome>;

/// How much an experiment may leave out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Haste {
    /// It runs to its end.
    None,
    /// It ends when it has rejoined.
    Rejoins,
    /// Also if it has rejoined after a repair, but for [temporaries](crate::liveness) or for a
    /// damaged constant. The latter is then a fault of the class of the constant's next read, so
    /// this is right if no such class does harm.
    Trusts,
}

pub(crate) struct Bench<'a> {
    pub golden: &'a Golden<'a>,
    /// Never faulty. It stands where the last fault was injected.
    pub cursor: Run<'a>,
    pub liveness: Liveness<'a>,
    faulty: Run<'a>,
    reference: Run<'a>,
    is_reference_stale: bool,
    pub fault_routine: Option<u32>,
    pub repair_routine: Option<u32>,
    repairs: u64,
    /// When the faulty run last called the runtime, if it can repair.
    entered: u64,
    has_ended: bool,
}

impl<'a> Bench<'a> {
    pub fn new(golden: &'a Golden<'a>) -> Self {
        let program = golden.program;
        let [fault_routine, repair_routine] =
            [symbols::FAULT, symbols::REPAIR].map(|name| program.address(name));
        let entry = |link| program.address(&format!("{}{link}", symbols::PERFORM_PREFIX));
        let entries = (0..32).filter_map(entry).filter(|_| repair_routine.is_some());
        let mut faulty = golden.new_run();
        faulty.machine.set_breakpoints(entries.chain(fault_routine).chain(repair_routine));
        Self {
            golden,
            cursor: golden.new_run(),
            liveness: Liveness::new(golden),
            faulty,
            reference: golden.new_run(),
            is_reference_stale: true,
            fault_routine,
            repair_routine,
            repairs: 0,
            entered: 0,
            has_ended: false,
        }
    }

    /// Faults must come in order of time.
    pub fn try_fault(&mut self, fault: Fault, haste: Haste) -> Outcome {
        self.cursor.seek(self.golden, fault.time);
        let followers = &mut [&mut self.faulty.machine, &mut self.reference.machine];
        self.cursor.machine.share_changes(followers);
        self.faulty.follow(&self.cursor);
        (self.is_reference_stale, self.has_ended) = (true, false);
        (self.repairs, self.entered) = (0, fault.time);
        let Err(outcome) = self.inject(fault).and_then(|()| self.pursue(fault, haste));
        outcome
    }

    /// How many the last experiment ran.
    pub fn instructions(&self) -> u64 {
        self.faulty.machine.time() - self.cursor.machine.time()
    }

    fn inject(&mut self, fault: Fault) -> Ongoing {
        let (machine, Fault { place, bit, .. }) = (&mut self.faulty.machine, fault);
        match fault.model {
            Model::Flip | Model::Burst(_) => {
                let masks = fault.inverted().unwrap_or(0).to_le_bytes();
                for (address, mask) in (place..).zip(masks).filter(|&(_, mask)| mask != 0) {
                    let old = machine.ram.load(address, 1).unwrap_or(0);
                    machine.ram.write(address, &[old as u8 ^ mask]);
                }
            }
            Model::Stuck => drop(machine.ram.stick(place, bit % 8, bit >= 8)),
            Model::Register => {
                let (hart, register) = (machine.hart_mut(), Register::from_field(place));
                hart.set(register, hart.get(register) ^ 1 << bit);
            }
            Model::Skip => machine.skip(),
            Model::Misdirect => return self.misdirect(place, bit),
        }
        Ok(())
    }

    fn misdirect(&mut self, address: u32, bit: u8) -> Ongoing {
        let cells = self.golden.program.cells.as_ref();
        let (first, mut second) = match cells.and_then(|it| Some((it, it.owner(address)?.0))) {
            Some((cells, own)) => {
                let (meant, reached) = (cells.of(own), cells.of(own ^ 1 << bit));
                (reached[0], Some((meant[1], reached[1])))
            }
            None => (address ^ 1 << bit, None),
        };
        self.step(&mut |at, _| if at == address { first } else { at })?;
        for _ in 0..CELLS_APART {
            if second.is_none() {
                break;
            }
            self.step(&mut |at, _| {
                second.take_if(|(meant, _)| *meant == at).map_or(at, |it| it.1)
            })?;
        }
        Ok(())
    }

    fn limit(&self) -> u64 {
        let instructions = self.golden.instructions();
        self.golden.times.end
            + instructions
            + GRACE
            + REPAIR_ALLOWANCE * self.repairs.min(instructions)
    }

    fn ended_well(&self) -> Outcome {
        match self.repairs {
            _ if self.faulty.world.has_printed_wrongly => Outcome::Silent,
            0 => Outcome::NoEffect,
            _ => Outcome::Repaired,
        }
    }

    fn step(&mut self, divert: &mut dyn FnMut(u32, bool) -> u32) -> Ongoing {
        let pc = Some(self.faulty.machine.hart().pc);
        if pc == self.fault_routine {
            // An alarm comes too late for output that has left already.
            let is_late = self.faulty.world.has_printed_wrongly;
            return Err(if is_late { Outcome::Silent } else { Outcome::Detected });
        }
        self.repairs += u64::from(pc == self.repair_routine);
        let stop = self.faulty.machine.step(&mut self.faulty.world, divert);
        self.judge(stop)
    }

    fn judge(&mut self, stop: Result<Stop, RunError>) -> Ongoing {
        self.has_ended = matches!(stop, Ok(Stop::Exited(_)) | Err(_));
        let (golden, world) = (self.golden, &self.faulty.world);
        Err(match stop {
            Ok(Stop::Exited(status)) => match status as u8 {
                1.. if golden.status == 0 => Outcome::Crash,
                status if status == golden.status && world.has_result_of(&golden.result) => {
                    self.ended_well()
                }
                _ => Outcome::Silent,
            },
            Ok(Stop::Trapped(trap)) if !golden.traps.contains(&trap) => Outcome::Crash,
            Err(RunError::Asleep { .. }) => Outcome::Hang,
            Err(_) => Outcome::Crash,
            Ok(_) if self.faulty.machine.time() >= self.limit() => Outcome::Hang,
            Ok(_) => return Ok(()),
        })
    }

    /// Runs until a time, or until a repair has begun.
    fn advance(&mut self, until: u64) -> Ongoing {
        let repairs = self.repairs;
        while self.faulty.machine.time() < until && self.repairs == repairs {
            let until = until.min(self.limit());
            match self.faulty.machine.run(&mut self.faulty.world, until) {
                Ok(Stop::Breakpoint) => {
                    if Some(self.faulty.machine.hart().pc) != self.repair_routine {
                        self.entered = self.faulty.machine.time();
                    }
                    self.step(&mut |address, _| address)?;
                }
                stop => self.judge(stop)?,
            }
        }
        Ok(())
    }

    fn pursue(&mut self, fault: Fault, haste: Haste) -> Result<std::convert::Infallible, Outcome> {
        let first_pause = if self.repair_routine.is_some() { ACCESS_LENGTH } else { FIRST_PAUSE };
        // How much later than the golden run the faulty one is, if that is known and of use.
        let (mut delay, mut pause) = ((haste != Haste::None).then_some(0), first_pause);
        loop {
            let (repairs, time) = (self.repairs, self.faulty.machine.time());
            self.advance(delay.map_or(u64::MAX, |_| time + pause))?;
            pause *= 2;
            if self.repairs != repairs {
                let known = delay.filter(|_| self.repairs <= MOST_ALIGNMENTS);
                delay = known.map(|delay| self.align(delay)).transpose()?.flatten();
                pause = FIRST_PAUSE;
            }
            let time = delay.map(|delay| self.faulty.machine.time() - delay);
            delay = delay.filter(|_| time.is_some_and(|time| time < self.golden.times.end));
            if delay.and(time).is_some_and(|time| self.has_rejoined(time, fault, haste)) {
                return Err(self.ended_well());
            }
        }
    }

    fn place_reference(&mut self, time: u64) {
        if std::mem::take(&mut self.is_reference_stale) || self.reference.machine.time() > time {
            self.reference.follow(&self.cursor);
        }
        self.reference.seek(self.golden, time);
    }

    /// Takes the faulty run from a repair back into the program, and finds its new delay.
    fn align(&mut self, delay: u64) -> Result<Option<u64>, Outcome> {
        let before =
            self.entered.saturating_sub(delay + STUB_LENGTH).max(self.cursor.machine.time());
        let mut homecoming = Homecoming::default();
        for _ in 0..REPAIR_ALLOWANCE {
            let (machine, program) = (&self.faulty.machine, self.golden.program);
            let (pc, time) = (machine.hart().pc, machine.time());
            self.advance(time + 1)?;
            if homecoming.is_complete(program.is_runtime(pc), pc, self.faulty.machine.hart().pc) {
                break;
            }
        }
        for time in before..self.golden.times.end.min(before + ACCESS_LENGTH) {
            self.place_reference(time);
            if self.reference.machine.hart().pc == self.faulty.machine.hart().pc {
                return Ok(self.faulty.machine.time().checked_sub(time));
            }
        }
        Ok(None)
    }

    fn has_rejoined(&mut self, time: u64, fault: Fault, haste: Haste) -> bool {
        self.place_reference(time);
        let (golden, faulty, reference) =
            (self.golden, &self.faulty.machine, &self.reference.machine);
        let Some(registers) = faulty.differences(reference) else { return false };
        let delay = faulty.time() - time;
        let is_in_program = !golden.program.is_runtime(faulty.hart().pc);
        let trusts = haste == Haste::Trusts && self.repairs != 0;
        let carries = trusts
            && delay <= REPAIR_ALLOWANCE * self.repairs
            && golden.program.cells.as_ref().is_some_and(|cells| cells.is_read_only(fault.place))
            && golden.ignores_time_from(time);
        let is_carried = |address: u32| {
            let masks = fault.inverted().unwrap_or(0).to_le_bytes();
            let [found, right] = [faulty, reference].map(|it| it.ram.load(address, 1).unwrap_or(0));
            masks.get(address.wrapping_sub(fault.place) as usize) == Some(&((found ^ right) as u8))
        };
        let is_harmless = |address: u32| {
            is_in_program && golden.is_scratch(address)
                || golden.is_finished_with(address, time)
                || carries && is_carried(address)
        };
        (faulty.keeps_time_with(reference) || golden.ignores_time_from(time))
            && golden.times.end + delay < self.limit()
            && self.faulty.world.outside == self.reference.world.outside
            && faulty.ram.stuck_address().is_none_or(|it| golden.is_finished_with(it, time))
            && (registers == 0
                || trusts
                    && registers & !temporaries(golden.program, faulty.hart().pc).unwrap_or(0) == 0
                    && registers & self.liveness.at(self.cursor.machine.time(), time) == 0)
            && faulty.ram.differences(&reference.ram).all(is_harmless)
    }
}

/// Tells when a run that is in the runtime is back on the program's usual path: behind the jump
/// that ends the out-of-line code.
#[derive(Default)]
pub(crate) struct Homecoming {
    steps_outside: u64,
}

impl Homecoming {
    /// Sees each step, from `pc` to `next`.
    pub fn is_complete(&mut self, is_in_runtime: bool, pc: u32, next: u32) -> bool {
        self.steps_outside = if is_in_runtime { 0 } else { self.steps_outside + 1 };
        let has_jumped = !matches!(next.wrapping_sub(pc), 2 | 4);
        !is_in_runtime && has_jumped || self.steps_outside == STUB_LENGTH
    }
}

pub struct Replay {
    pub outcome: Outcome,
    /// Of the instruction before which the fault struck.
    pub pc: u32,
    /// From the fault to its outcome.
    pub instructions: u64,
    /// Standard output and standard error, from reset on.
    pub printed: Printed,
}

/// Runs one fault to its end, with no shortcut.
pub fn replay(golden: &Golden, fault: Fault) -> Result<Replay, Error> {
    let (times, isa) = (&golden.times, golden.program.isa);
    let fits = match fault.model {
        Model::Skip => true,
        Model::Register => isa.has(Register::from_field(fault.place)),
        _ => fault.place.wrapping_sub(RAM_START) < RAM_BYTES,
    };
    let misfit = |reason: String| Err(Error::Misfit(fault, reason));
    if !times.contains(&fault.time) {
        return misfit(format!("its times are {} to {}", times.start, times.end - 1));
    } else if !fits || !fault.model.bits(isa.xlen.bytes()).contains(&fault.bit) {
        return misfit("it has no such bit".to_owned());
    }
    let mut bench = Bench::new(golden);
    bench.cursor.seek(golden, fault.time);
    bench.faulty.world.transcript = Some(bench.cursor.world.printed_so_far());
    let outcome = bench.try_fault(fault, Haste::None);
    let (pc, instructions) = (bench.cursor.machine.hart().pc, bench.instructions());

    // What the program has to say about an alarm or a trap is still to come.
    let Run { machine, world } = &mut bench.faulty;
    let until = machine.time() + 100 * GRACE;
    machine.set_breakpoints([]);
    if !bench.has_ended && outcome != Outcome::Hang {
        while let Ok(Stop::Trapped(_)) = machine.run(world, until) {}
    }
    Ok(Replay { outcome, pc, instructions, printed: world.transcript.take().unwrap_or_default() })
}
