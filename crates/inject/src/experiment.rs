//! One faulty run.
//!
//! It is compared with the golden run from time to time. It has rejoined if the two agree in all
//! that the rest of the golden run depends on. A repair or a detour shifts the faulty run; which
//! golden time to compare with is then a guess, from the end of the repair or of the last line of
//! output. A wrong guess costs only time.

use crate::deviation::{Deviation, History};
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
const LONGEST_PAUSE: u64 = 1 << 26;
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
    started: u64,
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
            started: 0,
            entered: 0,
            has_ended: false,
        }
    }

    /// Faults must come in order of time.
    pub fn try_fault(&mut self, fault: Fault, haste: Haste) -> Outcome {
        self.start_at(fault.time);
        let pursuit =
            self.inject(fault).and_then(|()| self.pursue(Some(fault), haste, 0, u64::MAX));
        pursuit.expect_err("it runs until it has an outcome")
    }

    /// Goes on with a run, to its outcome or until it is at the golden run's instruction again, at
    /// a time from `earliest` on. These too must come in order of time.
    pub fn resume(&mut self, deviation: &Deviation, earliest: u64) -> Result<Deviation, Outcome> {
        let History { delay, repairs, has_printed_wrongly } = deviation.history;
        self.start_at(deviation.time);
        deviation.apply(&mut self.faulty.machine);
        (self.repairs, self.faulty.world.has_printed_wrongly) = (repairs, has_printed_wrongly);
        self.started = self.faulty.machine.time();
        let history = self.pursue(None, Haste::Rejoins, delay, earliest)?;
        Ok(Deviation::between(&self.faulty.machine, &self.reference.machine, history))
    }

    /// Goes back to where a fault-free run stands. `witness` lists as changed all that the golden
    /// run changes between there and the cursor.
    pub fn rewind(&mut self, to: &Run<'a>, witness: &Run) {
        for run in [&mut self.cursor, &mut self.faulty, &mut self.reference] {
            run.machine.note_changes_of(&witness.machine);
            run.follow(to);
        }
    }

    fn start_at(&mut self, time: u64) {
        self.cursor.seek(self.golden, time);
        let followers = &mut [&mut self.faulty.machine, &mut self.reference.machine];
        self.cursor.machine.share_changes(followers);
        self.faulty.follow(&self.cursor);
        (self.is_reference_stale, self.has_ended) = (true, false);
        (self.repairs, self.started, self.entered) = (0, time, time);
    }

    /// How many the last experiment ran.
    pub fn instructions(&self) -> u64 {
        self.faulty.machine.time() - self.started
    }

    fn inject(&mut self, fault: Fault) -> Ongoing {
        let (machine, Fault { place, bit, .. }) = (&mut self.faulty.machine, fault);
        match fault.model {
            Model::Flip | Model::Burst(_) | Model::Register => {
                Deviation::of(fault, machine.hart().isa().xlen).apply(machine)
            }
            Model::Stuck => drop(machine.ram.stick(place, bit % 8, bit >= 8)),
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

    fn history(&self, delay: i64) -> History {
        let has_printed_wrongly = self.faulty.world.has_printed_wrongly;
        History { delay, repairs: self.repairs, has_printed_wrongly }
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
                    self.history(0).outcome()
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

    /// Returns only with a run that is at the reference's instruction and has its code, from `earliest` on.
    fn pursue(
        &mut self,
        fault: Option<Fault>,
        haste: Haste,
        delay: i64,
        earliest: u64,
    ) -> Result<History, Outcome> {
        if haste == Haste::None {
            loop {
                self.advance(u64::MAX)?;
            }
        }
        let first_pause = if self.repair_routine.is_some() { ACCESS_LENGTH } else { FIRST_PAUSE };
        // How much later than the golden run the faulty one is, if that is known.
        let (mut delay, mut pause) = (Some(delay), first_pause);
        loop {
            let (repairs, now) = (self.repairs, self.faulty.machine.time());
            // A snapshot brings the reference there without running.
            let to_snapshot =
                self.golden_time(delay).and_then(|it| Some(self.golden.next_snapshot(it)? - it));
            self.advance(now + pause.min(to_snapshot.unwrap_or(pause)))?;
            pause = LONGEST_PAUSE.min(2 * pause);
            let at_last_line = self.faulty.world.delay.take();
            if self.repairs != repairs {
                let known = delay.filter(|_| self.repairs <= MOST_ALIGNMENTS);
                delay = known.map(|delay| self.align(delay)).transpose()?.flatten();
                pause = FIRST_PAUSE;
            } else if at_last_line.is_some() && at_last_line != delay {
                delay = at_last_line;
                continue;
            }
            let Some(time) = self.golden_time(delay) else { continue };
            let Some(registers) = self.differing_registers(time) else { continue };
            if self.has_rejoined(time, registers, fault, haste) {
                return Err(self.history(0).outcome());
            }
            let (faulty, reference) = (&self.faulty.machine, &self.reference.machine);
            if time >= earliest
                && let Some(delay) = faulty.lead_over(reference)
                && !faulty.ram.differences(&reference.ram).any(|it| self.golden.program.is_code(it))
            {
                return Ok(self.history(delay));
            }
        }
    }

    /// The time to compare with, if the reference can be brought there.
    fn golden_time(&self, delay: Option<i64>) -> Option<u64> {
        let time = self.faulty.machine.time().checked_add_signed(-delay?)?;
        (self.cursor.machine.time()..self.golden.times.end).contains(&time).then_some(time)
    }

    fn place_reference(&mut self, time: u64) {
        if std::mem::take(&mut self.is_reference_stale) || self.reference.machine.time() > time {
            self.reference.follow(&self.cursor);
        }
        self.reference.seek(self.golden, time);
    }

    /// Takes the faulty run from a repair back into the program, and finds its new delay.
    fn align(&mut self, delay: i64) -> Result<Option<i64>, Outcome> {
        let entered = self.entered.saturating_add_signed(-delay);
        let before = entered.saturating_sub(STUB_LENGTH).max(self.cursor.machine.time());
        let mut homecoming = Homecoming::default();
        for _ in 0..REPAIR_ALLOWANCE {
            let (machine, program) = (&self.faulty.machine, self.golden.program);
            let (pc, time) = (machine.hart().pc, machine.time());
            self.advance(time + 1)?;
            if homecoming.is_complete(program, pc, self.faulty.machine.hart().pc) {
                break;
            }
        }
        for time in before..self.golden.times.end.min(before + ACCESS_LENGTH) {
            self.place_reference(time);
            if self.reference.machine.hart().pc == self.faulty.machine.hart().pc {
                return Ok(Some(self.faulty.machine.time().wrapping_sub(time) as i64));
            }
        }
        Ok(None)
    }

    /// `None` unless the run would go on as the golden one does from `time`, if its integer
    /// registers and its RAM were the same.
    fn differing_registers(&mut self, time: u64) -> Option<u32> {
        self.place_reference(time);
        let (golden, faulty, reference) =
            (self.golden, &self.faulty.machine, &self.reference.machine);
        faulty.differences(reference).filter(|_| {
            (faulty.lead_over(reference) == Some(0) || golden.ignores_time_from(time))
                && faulty.time() + (golden.times.end - time) < self.limit()
                && self.faulty.world.is_like(&self.reference.world.outside)
                && faulty.ram.stuck_address().is_none_or(|it| golden.is_finished_with(it, time))
        })
    }

    fn has_rejoined(
        &mut self,
        time: u64,
        registers: u32,
        fault: Option<Fault>,
        haste: Haste,
    ) -> bool {
        let (golden, faulty, reference) =
            (self.golden, &self.faulty.machine, &self.reference.machine);
        let is_in_program = !golden.program.is_runtime(faulty.hart().pc);
        let trusts = haste == Haste::Trusts && self.repairs != 0;
        let carried = fault.filter(|fault| {
            trusts
                && faulty.time() <= time + REPAIR_ALLOWANCE * self.repairs
                && golden.program.is_read_only(fault.place)
                && golden.ignores_time_from(time)
        });
        let is_carried = |fault: Fault, address: u32| {
            let masks = fault.inverted().unwrap_or(0).to_le_bytes();
            let [found, right] = [faulty, reference].map(|it| it.ram.load(address, 1).unwrap_or(0));
            masks.get(address.wrapping_sub(fault.place) as usize) == Some(&((found ^ right) as u8))
        };
        let is_harmless = |address: u32| {
            is_in_program && golden.is_scratch(address)
                || golden.is_finished_with(address, time)
                || carried.is_some_and(|fault| is_carried(fault, address))
        };
        (registers == 0
            || trusts
                && registers & !temporaries(golden.program, faulty.hart().pc).unwrap_or(0) == 0
                && registers & self.liveness.at(self.cursor.machine.time(), time) == 0)
            && faulty.ram.differences(&reference.ram).all(is_harmless)
    }
}

/// Tells when a run that is in the runtime is back on the program's usual path: behind the jump
/// that ends the out-of-line code, or at once if the runtime returns to the end of an access.
#[derive(Default)]
pub(crate) struct Homecoming {
    steps_outside: u64,
}

impl Homecoming {
    /// Sees each step, from `pc` to `next`.
    pub fn is_complete(&mut self, program: &crate::Program, pc: u32, next: u32) -> bool {
        let is_in_runtime = program.is_runtime(pc);
        if is_in_runtime && !program.is_runtime(next) {
            self.steps_outside = 0;
            return program.site(next.wrapping_sub(1)).is_some_and(|site| site.end == next);
        }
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
    let printed = world.transcript.take().unwrap_or_default().printed;
    Ok(Replay { outcome, pc, instructions, printed })
}
