//! The run without a fault.

use crate::sealed::{Outside, Sealed, Transcript};
use crate::survey::{Census, Tracker, data_accesses};
use crate::{Build, Error, Inputs, Model, Program, Scope, Table};
use memloom_records::symbols;
use memloom_sim::{Access, Log, Machine, RAM_BYTES, RAM_START, RunError, Snapshot, Stop, Trap};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// So that a time from the start of faults fits 32 bits, with room for two more values.
const LONGEST_RUN: u64 = 4_000_000_000;
const FIRST_INTERVAL: u64 = 1 << 14;
/// Beyond either, every other snapshot goes.
const MOST_SNAPSHOTS: usize = 128;
const MOST_SNAPSHOT_BYTES: usize = 1 << 30;

pub struct Setting<'a> {
    pub program: &'a Program<'a>,
    pub inputs: &'a Inputs,
    /// Faults begin when the run first comes here, or else at reset.
    pub from: Option<u32>,
}

pub struct Golden<'a> {
    pub program: &'a Program<'a>,
    pub(crate) inputs: &'a Inputs,
    /// The times at which a fault can occur.
    pub times: Range<u64>,
    pub status: u8,
    transcript: Transcript,
    pub(crate) result: Outside,
    /// The exceptions that are a part of its work.
    pub(crate) traps: FxHashSet<Trap>,
    last_use_of_time: Option<u64>,
    /// It changes its code, or runs some that is not in the file's sections of code.
    pub(crate) has_variable_code: bool,
    /// Shortcuts do not serve while it has them switched on.
    pub has_interrupts: bool,
    /// The first is at the start of `times`.
    snapshots: Vec<(Snapshot, Outside)>,
    reads: Reads,
    censuses: Vec<(Model, [Census; 3])>,
    digest: String,
}

/// What the run reads, so that an experiment can tell which differences will never matter.
#[derive(Default)]
struct Reads {
    /// For every four bytes of RAM, one more than the time of the last read, counted from the start.
    last: Table<u32>,
    runtime_data: Range<u32>,
    /// For each byte of that, one more than the time of the last write, and whether the runtime has
    /// ever read there what it had not written in the same call.
    written: Vec<u64>,
    is_kept: Vec<bool>,
    /// The time since which the run has been in the runtime.
    entered: u64,
}

impl Reads {
    fn note(&mut self, program: &Program, log: &Log, accesses: &[Access], start: u64) {
        let mut examined = 0;
        let mut entered_by = |entered: &mut u64, end: usize| {
            let steps = &log.steps[examined..end];
            if let Some(outside) = steps.iter().rposition(|step| !program.is_runtime(step.pc)) {
                *entered = log.start + (examined + outside) as u64 + 1;
            }
            examined = end;
        };
        for &Access { step, address, bytes, is_store, .. } in accesses {
            let (time, offset) = (log.start + u64::from(step), address.wrapping_sub(RAM_START));
            if !is_store && offset < RAM_BYTES {
                for word in offset / 4..(offset + bytes).div_ceil(4) {
                    *self.last.at(word) = (time - start) as u32 + 1;
                }
            }
            let Range { start: first, end } = self.runtime_data;
            if address >= end || address.saturating_add(bytes) <= first {
                continue;
            }
            entered_by(&mut self.entered, step as usize + 1);
            for byte in
                (address.max(first)..end.min(address + bytes)).map(|it| (it - first) as usize)
            {
                match is_store {
                    true => self.written[byte] = time + 1,
                    false => self.is_kept[byte] |= self.written[byte] <= self.entered,
                }
            }
        }
        entered_by(&mut self.entered, log.steps.len());
    }
}

/// A machine with its world.
pub(crate) struct Run<'a> {
    pub machine: Machine,
    pub world: Sealed<'a>,
}

/// Runs from reset to where faults begin.
fn start_up(machine: &mut Machine, world: &mut Sealed, from: u32) -> Result<(), Error> {
    machine.set_breakpoints([from]);
    loop {
        match machine.run(world, LONGEST_RUN)? {
            Stop::Breakpoint => return Ok(()),
            Stop::Exited(_) => return Err(Error::NeverBegins(from)),
            Stop::TimeIsUp => return Err(too_long(machine)),
            Stop::Trapped(_) | Stop::Strayed { .. } => {}
        }
    }
}

fn too_long(machine: &Machine) -> Error {
    RunError::Limit { limit: LONGEST_RUN, pc: machine.hart().pc }.into()
}

/// Runs to the end, and shows each stretch to `see`. Returns the status.
pub(crate) fn watch_to_end(
    run: &mut Run,
    mut see: impl FnMut(&mut Run, Stop) -> Result<(), Error>,
) -> Result<u8, Error> {
    while run.machine.time() < LONGEST_RUN {
        let stop = run.machine.watch(&mut run.world, LONGEST_RUN)?;
        see(run, stop)?;
        if let Stop::Exited(status) = stop {
            return Ok(status as u8);
        }
    }
    Err(too_long(&run.machine))
}

/// Drops every other snapshot but the first.
fn thin_out(snapshots: &mut Vec<(Snapshot, Outside)>) {
    let mut later = snapshots.split_off(1).into_iter();
    while let Some(earlier) = later.next() {
        snapshots.push(match later.next() {
            Some((mut snapshot, outside)) => {
                snapshot.absorb(earlier.0);
                (snapshot, outside)
            }
            None => earlier,
        });
    }
}

impl<'a> Golden<'a> {
    /// Also takes the census of each model.
    pub fn record(setting: &Setting<'a>, models: &[Model]) -> Result<Self, Error> {
        let Setting { program, inputs, from } = *setting;
        let mut run = Run { machine: Machine::new(program.elf)?, world: Sealed::new(inputs, None) };
        from.map(|from| start_up(&mut run.machine, &mut run.world, from)).transpose()?;
        let alarms = [symbols::FAULT, symbols::REPAIR].map(|name| program.address(name));
        run.machine.set_breakpoints(alarms.into_iter().flatten());

        let start = run.machine.time();
        let runtime_data = program.cells.as_ref().map_or(0..0, |it| it.runtime_data.clone());
        let (written, is_kept) = (vec![0; runtime_data.len()], vec![false; runtime_data.len()]);
        let mut reads =
            Reads { runtime_data, written, is_kept, entered: start, ..Reads::default() };
        let mut trackers: Vec<_> =
            models.iter().map(|&it| Tracker::new(program, it, start)).collect();
        let mut snapshots = vec![(run.machine.snapshot(), run.world.outside.clone())];
        let (mut interval, mut next_snapshot) = (FIRST_INTERVAL, start + FIRST_INTERVAL);
        let (mut traps, mut has_variable_code, mut has_interrupts) =
            (FxHashSet::default(), false, false);

        let status = watch_to_end(&mut run, |Run { machine, world }, stop| {
            match stop {
                Stop::Breakpoint => return Err(Error::Damaged),
                Stop::Trapped(trap) => drop(traps.insert(trap)),
                _ => {}
            }
            has_interrupts |= machine.may_be_interrupted();
            let log = machine.log();
            let accesses = data_accesses(program, log);
            has_variable_code |= accesses.len() != log.accesses.len()
                || accesses.iter().any(|it| it.is_store && program.is_code(it.address));
            reads.note(program, log, &accesses, start);
            trackers.iter_mut().for_each(|tracker| tracker.note(log, &accesses, &mut |_| {}));
            if machine.time() >= next_snapshot && !matches!(stop, Stop::Exited(_)) {
                snapshots.push((machine.snapshot(), world.outside.clone()));
                let bytes: usize = snapshots.iter().map(|(snapshot, _)| snapshot.bytes()).sum();
                if snapshots.len() > MOST_SNAPSHOTS || bytes > MOST_SNAPSHOT_BYTES {
                    thin_out(&mut snapshots);
                    interval *= 2;
                }
                next_snapshot = machine.time() + interval;
            }
            Ok(())
        })?;

        let times = start..run.machine.time();
        let transcript = run.world.transcript.unwrap_or_default();
        let last_use_of_time = match transcript.has_all_clock_readings() {
            true => run.machine.last_use_of_time(),
            false => Some(times.end),
        };
        let mut hasher = blake3::Hasher::new();
        inputs.digest(hasher.update(program.elf).update(format!("{times:?}").as_bytes()));
        Ok(Self {
            program,
            inputs,
            status,
            transcript,
            result: run.world.outside,
            traps,
            last_use_of_time,
            has_variable_code,
            has_interrupts,
            snapshots,
            reads,
            censuses: trackers.into_iter().map(|it| (it.model, it.finish(times.end))).collect(),
            digest: hasher.finalize().to_hex()[..32].to_owned(),
            times,
        })
    }

    pub fn instructions(&self) -> u64 {
        self.times.end - self.times.start
    }

    /// Empty for a model that [`Self::record`] was not given.
    pub fn census(&self, model: Model, scope: Scope) -> Census {
        let found = self.censuses.iter().find(|(counted, _)| *counted == model);
        found.map(|(_, by_scope)| by_scope[scope as usize]).unwrap_or_default()
    }

    pub fn build(&self, name: &str) -> Build {
        Build {
            program: name.to_owned(),
            digest: self.digest.clone(),
            policy: self.program.stamp.as_ref().map(|stamp| stamp.options()),
            start: self.times.start,
            instructions: self.instructions(),
            code_bytes: self.program.code.iter().map(|(range, _)| range.len() as u64).sum(),
        }
    }

    /// Whether, while the run is outside the runtime, it never matters what this byte holds.
    pub(crate) fn is_scratch(&self, address: u32) -> bool {
        let offset = address.wrapping_sub(self.reads.runtime_data.start);
        self.reads.is_kept.get(offset as usize) == Some(&false)
    }

    /// Whether nothing reads this byte of RAM from `time` on.
    pub(crate) fn is_finished_with(&self, address: u32, time: u64) -> bool {
        u64::from(self.reads.last.get((address - RAM_START) / 4)) <= time - self.times.start
            && !self.program.is_code(address)
    }

    /// Whether the rest of the run would be the same if it came earlier or later.
    pub(crate) fn ignores_time_from(&self, time: u64) -> bool {
        self.last_use_of_time.is_none_or(|last| last < time)
    }

    /// The time of the first snapshot after `time`.
    pub(crate) fn next_snapshot(&self, time: u64) -> Option<u64> {
        let passed = self.snapshots.partition_point(|(it, _)| it.time() <= time);
        self.snapshots.get(passed).map(|(snapshot, _)| snapshot.time())
    }

    /// At reset.
    pub(crate) fn new_run(&'a self) -> Run<'a> {
        let machine = Machine::new(self.program.elf).expect("the golden run has loaded it");
        Run { machine, world: Sealed::new(self.inputs, Some(&self.transcript)) }
    }
}

impl Run<'_> {
    /// Takes a fault-free run as far towards `time` as snapshots can.
    pub fn leap(&mut self, golden: &Golden, time: u64) {
        let after = |time| golden.snapshots.partition_point(|(it, _)| it.time() <= time);
        let passed = golden.snapshots.get(after(self.machine.time())..after(time));
        for (snapshot, outside) in passed.unwrap_or_default() {
            self.machine.advance_to(snapshot);
            self.world.outside.clone_from(outside);
        }
    }

    /// Takes a fault-free run on to a time before its end.
    #[inline]
    pub fn seek(&mut self, golden: &Golden, time: u64) {
        if time > self.machine.time() + Log::STEPS || self.machine.time() < golden.times.start {
            self.leap(golden, time);
        }
        while self.machine.time() < time {
            self.machine.run(&mut self.world, time).expect("the golden run has done the same");
        }
    }

    /// Runs a fault-free run on for a stretch, which the machine's log then has.
    pub fn watch(&mut self, until: u64) {
        self.machine.watch(&mut self.world, until).expect("the golden run has done the same");
    }

    /// Becomes a copy of a run that has shared its changes.
    pub fn follow(&mut self, leader: &Self) {
        self.machine.follow(&leader.machine);
        self.world.outside.clone_from(&leader.world.outside);
        (self.world.has_printed_wrongly, self.world.delay) = (false, None);
    }
}
