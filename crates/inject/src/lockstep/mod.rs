//! Runs many faults beside one golden run, and computes only what differs from it.
//!
//! Each faulty run has a *lane*, as long as it is at the golden run's instruction and differs only
//! in integer registers and in RAM. An instruction whose operands are the same in all lanes costs
//! them nothing, and any other is computed for [sixteen at a time](lanes).
//!
//! A run leaves its lane before it would branch another way, or bring a difference to an instruction
//! that [`state`] does not model, such as a call of the host. It then goes on as an experiment of its
//! own, and gets a new lane if it finds back. Nothing is taken on trust.

mod lanes;
mod state;

use self::lanes::{PACK, Word};
use self::state::{Class, Followed, Leader, State};
use crate::deviation::{Deviation, History};
use crate::experiment::Bench;
use crate::golden::Run;
use crate::liveness::registers_of;
use crate::{Fault, Golden, Outcome};
use memloom_riscv::{Op, Xlen};
use memloom_sim::{Access, Hart, Machine, RAM_BYTES, RAM_START, Ram, Step, Stop};
use std::collections::BTreeMap;

/// The golden run looks for arrivals at least so often.
const STRIDE: u64 = 1 << 12;
/// How long a run stays on its own the first time. That doubles each time, and exceeds [`STRIDE`].
const FIRST_ABSENCE: u64 = 1 << 15;
/// The instructions between two sweeps, for each pack that a sweep looks at.
const SWEEP_PAUSE: u64 = 16;
const FIRST_SWEEP: u64 = 256;
/// What a step of the golden run or a pack costs, in instructions of a run on its own.
const EFFORT: u64 = 2;

pub(crate) struct Lockstep<'a> {
    /// It stands at the first fault of the last convoy.
    base: Run<'a>,
    leader: Run<'a>,
}

#[derive(Clone, Copy)]
struct Member {
    /// An index into the faults.
    fault: usize,
    history: History,
    absences: u32,
}

struct Convoy<'a, 'b, const WORD: u8, W> {
    bench: &'b mut Bench<'a>,
    state: State<'a, WORD, W>,
    /// By lane.
    members: Vec<Option<Member>>,
    /// By time and fault.
    arrivals: BTreeMap<(u64, usize), (Deviation, u32)>,
    outcomes: Vec<Outcome>,
    effort: u64,
}

impl<'a> Lockstep<'a> {
    pub fn new(golden: &'a Golden<'a>) -> Self {
        Self { base: golden.new_run(), leader: golden.new_run() }
    }

    /// The outcomes, and as how many instructions the work counts. The faults only invert bits, and
    /// come in order of time, also from call to call.
    pub fn run(&mut self, bench: &mut Bench<'a>, faults: &[Fault]) -> (Vec<Outcome>, u64) {
        self.base.seek(bench.golden, faults[0].time);
        self.base.machine.share_changes(&mut [&mut self.leader.machine]);
        bench.rewind(&self.base, &self.leader);
        self.leader.follow(&self.base);
        match bench.golden.program.isa.xlen {
            Xlen::Rv32 => Convoy::<4, u32>::new(bench, faults).run(&mut self.leader),
            Xlen::Rv64 => Convoy::<8, u64>::new(bench, faults).run(&mut self.leader),
        }
    }
}

fn standing(machine: &Machine) -> Leader<'_> {
    Leader { time: machine.time(), hart: machine.hart(), ram: &machine.ram }
}

/// A byte of each word of RAM that some accesses reach.
fn reached(accesses: &[Access]) -> impl Iterator<Item = u32> {
    let words = |it: &Access| (it.address & !3..it.address.saturating_add(it.bytes)).step_by(4);
    accesses.iter().flat_map(words).filter(|address| address.wrapping_sub(RAM_START) < RAM_BYTES)
}

impl<'a, 'b, const WORD: u8, W: Word> Convoy<'a, 'b, WORD, W> {
    fn new(bench: &'b mut Bench<'a>, faults: &[Fault]) -> Self {
        let program = bench.golden.program;
        let arrival = |(index, &fault): (usize, &Fault)| {
            ((fault.time, index), (Deviation::of(fault, program.isa.xlen), 0))
        };
        Self {
            bench,
            state: State::new(program),
            members: Vec::new(),
            arrivals: faults.iter().enumerate().map(arrival).collect(),
            outcomes: vec![Outcome::NoEffect; faults.len()],
            effort: 0,
        }
    }

    fn run(mut self, leader: &mut Run) -> (Vec<Outcome>, u64) {
        let (golden, mut next_sweep) = (self.bench.golden, 0);
        let mut classes = [Class::Other; Op::ALL.len()];
        Op::ALL.iter().for_each(|&op| classes[op as usize] = Class::of(op));
        while leader.machine.time() < golden.times.end {
            if leader.machine.time() >= next_sweep {
                let effort = self.sweep(standing(&leader.machine));
                if self.members.iter().all(Option::is_none) {
                    let Some(arrival) = self.next_arrival() else { break };
                    self.state.forget_all();
                    leader.seek(golden, arrival);
                }
                next_sweep = leader.machine.time() + FIRST_SWEEP.max(SWEEP_PAUSE * effort);
            }
            self.admit(standing(&leader.machine));
            let now = leader.machine.time();
            let until = next_sweep.min(now + STRIDE).min(self.next_arrival().unwrap_or(u64::MAX));
            let mut follow = |time, step: &Step, hart: &Hart, ram: &Ram| {
                self.follow(Leader { time, hart, ram }, classes[step.instruction.op as usize], step)
            };
            let stop = leader.machine.run_while::<WORD>(&mut leader.world, until, &mut follow);
            if stop.expect("the golden run has done the same") == Stop::Breakpoint {
                self.step_with_care(leader);
            }
            self.effort += EFFORT * (leader.machine.time() - now);
        }
        (0..self.members.len()).for_each(|lane| self.finish(lane));
        (self.outcomes, self.effort + EFFORT * self.state.work)
    }

    fn next_arrival(&self) -> Option<u64> {
        self.arrivals.keys().next().map(|&(time, _)| time)
    }

    fn admit(&mut self, leader: Leader) {
        while let Some(entry) = self.arrivals.first_entry().filter(|it| it.key().0 == leader.time) {
            let ((_, fault), (deviation, absences)) = entry.remove_entry();
            self.state.add(leader, &deviation);
            self.members.push(Some(Member { fault, history: deviation.history, absences }));
        }
    }

    /// For a run that will end as the golden one does.
    fn finish(&mut self, lane: usize) {
        if let Some(member) = self.members[lane].take() {
            self.outcomes[member.fault] = member.history.outcome();
            self.state.vacate(lane);
        }
    }

    fn sweep(&mut self, leader: Leader) -> u64 {
        let (differs, effort) = self.state.sweep(leader, self.bench.golden);
        (0..self.members.len()).filter(|&lane| !differs[lane]).for_each(|lane| self.finish(lane));
        effort + self.members.len() as u64
    }

    /// Whether the lanes have done what the golden run is about to do.
    #[inline(always)]
    fn follow(&mut self, leader: Leader, class: Class, step: &Step) -> bool {
        loop {
            match self.state.follow(leader, class, step.instruction) {
                Followed::Yes => return true,
                Followed::NotModelled => return false,
                Followed::SomeCannot => self.send_leavers_off(leader),
            }
        }
    }

    /// Only what an instruction has done shows what it reaches. A lane that differs in none of that
    /// has done the same.
    fn step_with_care(&mut self, leader: &mut Run) {
        let (golden, time) = (self.bench.golden, leader.machine.time());
        let stop = leader.machine.step(&mut leader.world, &mut |address, _| address);
        stop.expect("the golden run has done the same");
        let log = leader.machine.log();
        let (read, written) = registers_of(&log.steps[0], golden.program.isa.xlen);
        if self.state.may_differ(read, reached(&log.accesses)) {
            self.bench.cursor.seek(golden, time);
            let before = standing(&self.bench.cursor.machine);
            self.state.find_readers(before, read, reached(&log.accesses));
            let leavers = Self::take_leavers(&mut self.state, &mut self.members, before);
            leavers.into_iter().for_each(|leaver| self.send_off(leaver));
            reached(&log.accesses).for_each(|address| self.state.clear_word(address));
        }
        // The host answers in a register that it reads.
        self.state.clear(read | written);
    }

    #[cold]
    fn send_leavers_off(&mut self, leader: Leader) {
        let leavers = Self::take_leavers(&mut self.state, &mut self.members, leader);
        leavers.into_iter().for_each(|leaver| self.send_off(leaver));
    }

    fn take_leavers(
        state: &mut State<WORD, W>,
        members: &mut [Option<Member>],
        leader: Leader,
    ) -> Vec<(Member, Deviation)> {
        let (mut lanes, mut leavers) = (std::mem::take(&mut state.leavers), Vec::new());
        lanes.sort_unstable();
        lanes.dedup();
        for lanes in lanes.chunk_by(|left, right| left / PACK == right / PACK) {
            for (&lane, deviation) in lanes.iter().zip(state.deviations(leader, lanes)) {
                let member = members[lane].take().expect("only an occupied lane differs");
                state.vacate(lane);
                leavers.push((member, Deviation { history: member.history, ..deviation }));
            }
        }
        leavers
    }

    fn send_off(&mut self, (Member { fault, absences, .. }, deviation): (Member, Deviation)) {
        match self.bench.resume(&deviation, deviation.time + (FIRST_ABSENCE << absences)) {
            Ok(back) => drop(self.arrivals.insert((back.time, fault), (back, absences + 1))),
            Err(outcome) => self.outcomes[fault] = outcome,
        }
        self.effort += self.bench.instructions();
    }
}
