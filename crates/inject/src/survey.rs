//! Divides the faults of a model into classes.
//!
//! A fault at time `t` strikes just before the instruction of that time. A class ends at an access
//! that can reveal its faults, and reaches back to the access before. What is overwritten unread or
//! never read again has no effect, and is in no class.

use crate::golden::Run;
use crate::liveness::registers_of;
use crate::{Fault, Golden, Model, Program, Scope, Table};
use memloom_sim::{Access, Log, RAM_BYTES, RAM_START};
use std::borrow::Cow;
use std::collections::VecDeque;

/// The size of the fault space of one model in one scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// All faults, in the bytes that the run touches.
    pub space: u64,
    /// Those that are in a class.
    pub live: u64,
    pub classes: u64,
    pub(crate) groups: u64,
}

/// The classes that end at one access.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub time: u64,
    pub pc: u32,
    pub place: u32,
    pub scope: Scope,
    /// For each place from the first on, the weight of each of its classes; zero if it has none.
    pub weights: [u32; 8],
}

impl Group {
    fn single(time: u64, pc: u32, place: u32, scope: Scope, weight: u32) -> Self {
        Self { time, pc, place, scope, weights: [weight, 0, 0, 0, 0, 0, 0, 0] }
    }

    /// The number of classes and their weight, for each bit of the model.
    #[inline]
    pub fn size(&self) -> (u64, u64) {
        let places = self.weights.iter().filter(|&&weight| weight != 0).count();
        (places as u64, self.weights.iter().copied().map(u64::from).sum())
    }

    /// The last fault of each class, and the class's weight.
    pub fn faults(self, model: Model, word_bytes: u8) -> impl Iterator<Item = (Fault, u64)> {
        let places = (self.place..).zip(self.weights).filter(|&(_, weight)| weight != 0);
        places.flat_map(move |(place, weight)| {
            let fault = move |bit| (Fault { model, time: self.time, place, bit }, weight.into());
            model.bits(word_bytes).map(fault)
        })
    }
}

/// The log's accesses, and as loads the fetches from outside the file's code.
pub(crate) fn data_accesses<'a>(program: &Program, log: &'a Log) -> Cow<'a, [Access]> {
    let largest = program.code.iter().map(|(range, _)| range).max_by_key(|range| range.len());
    let largest = largest.cloned().unwrap_or_default();
    let steps = (0..).zip(&log.steps);
    let fetches = steps.filter(|(_, it)| !largest.contains(&it.pc) && !program.is_code(it.pc));
    let mut all = Vec::from_iter(fetches.map(|(step, it)| {
        let bytes = if it.length == 0 { 4 } else { it.length.into() };
        // Like the host's, it cannot be misdirected.
        Access { step, address: it.pc, bytes, is_store: false, is_by_host: true, value: 0 }
    }));
    if all.is_empty() {
        return Cow::Borrowed(&log.accesses);
    }
    all.extend(&log.accesses);
    all.sort_by_key(|access| access.step);
    Cow::Owned(all)
}

/// Follows a run, and reports each group.
pub(crate) struct Tracker<'a> {
    program: &'a Program<'a>,
    pub model: Model,
    start: u64,
    /// Accesses to the other kind of memory are passed over.
    only: Option<Scope>,
    /// For each place, two more than the time from the start to where its last class ended; one if
    /// it has only been written, and zero if nothing has touched it.
    ends: Table<u32>,
    places: [u64; 3],
    census: [Census; 3],
}

impl<'a> Tracker<'a> {
    pub fn new(program: &'a Program<'a>, model: Model, start: u64) -> Self {
        let (ends, places, census) = Default::default();
        Self { program, model, start, only: None, ends, places, census }
    }

    fn word_bytes(&self) -> u32 {
        self.program.isa.xlen.bytes().into()
    }

    /// Ends the class of a place, and returns its weight.
    #[inline]
    fn end_class(&mut self, index: u32, scope: Scope, time: u64) -> u32 {
        let now = (time - self.start) as u32 + 2;
        let before = std::mem::replace(self.ends.at(index), now);
        self.places[scope as usize] += u64::from(before == 0);
        now - before.max(1)
    }

    #[inline]
    fn report(&mut self, group: Group, to: &mut impl FnMut(Group)) {
        let (census, (classes, weight)) = (&mut self.census[group.scope as usize], group.size());
        if classes != 0 {
            census.groups += 1;
            census.classes += classes;
            census.live += weight;
            to(group);
        }
    }

    pub fn note(&mut self, log: &Log, accesses: &[Access], to: &mut impl FnMut(Group)) {
        if matches!(self.model, Model::Register | Model::Skip) {
            return self.note_steps(log, to);
        }
        let mut previous = None;
        for access in accesses {
            let &Access { step, address, is_by_host, .. } = access;
            if address.wrapping_sub(RAM_START) >= RAM_BYTES || self.program.is_code(address) {
                continue;
            }
            let owner = self.program.cells.as_ref().and_then(|cells| cells.owner(address));
            let scope = if owner.is_some() { Scope::Protected } else { Scope::Plain };
            if self.only.is_some_and(|only| only != scope) {
                continue;
            }
            let (time, pc) = (log.start + u64::from(step), log.steps[step as usize].pc);
            let at = Group::single(time, pc, address, scope, 1);
            match self.model {
                Model::Flip | Model::Stuck => self.note_bytes(at, access, to),
                Model::Burst(_) => self.note_words(at, access, to),
                // The two cells go astray together, as do the two halves of an atomic.
                _ if is_by_host || owner.is_some_and(|(_, is_second)| is_second) => {}
                _ if previous.replace((step, address)) == Some((step, address)) => {}
                _ => self.report(at, to),
            }
        }
    }

    #[inline]
    fn note_bytes(&mut self, at: Group, access: &Access, to: &mut impl FnMut(Group)) {
        let end = access.address + access.bytes;
        for place in (access.address..end).step_by(8) {
            let mut weights = [0; 8];
            for (weight, index) in weights.iter_mut().zip(place - RAM_START..end - RAM_START) {
                if self.model == Model::Stuck && access.is_store {
                    // Writing does not end a stuck bit, so the class goes on to the next read.
                    self.places[at.scope as usize] += u64::from(self.ends.get(index) == 0);
                    *self.ends.at(index) = self.ends.get(index).max(1);
                } else {
                    *weight = self.end_class(index, at.scope, at.time);
                }
            }
            if !access.is_store {
                self.report(Group { place, weights, ..at }, to);
            }
        }
    }

    fn note_words(&mut self, at: Group, access: &Access, to: &mut impl FnMut(Group)) {
        let (word, end) = (self.word_bytes(), access.address + access.bytes);
        for place in (access.address / word * word..end).step_by(word as usize) {
            let weight = self.end_class(place - RAM_START, at.scope, at.time);
            // A store to a part of the word leaves a part of some bursts.
            if !access.is_store || place < access.address || place + word > end {
                self.report(Group::single(at.time, at.pc, place, at.scope, weight), to);
            }
        }
    }

    fn note_steps(&mut self, log: &Log, to: &mut impl FnMut(Group)) {
        for (time, step) in (log.start..).zip(&log.steps) {
            if self.model == Model::Skip {
                self.report(Group::single(time, step.pc, 0, Scope::Processor, 1), to);
                continue;
            }
            let (read, written) = registers_of(step, self.program.isa.xlen);
            let mut touched = read | written;
            while touched != 0 {
                let register = touched.trailing_zeros();
                touched &= touched - 1;
                let weight = self.end_class(register, Scope::Processor, time);
                if read >> register & 1 != 0 {
                    self.report(
                        Group::single(time, step.pc, register, Scope::Processor, weight),
                        to,
                    );
                }
            }
        }
    }

    /// The places that the run has touched.
    fn touched(&self, scope: Scope) -> Vec<u32> {
        let indices = self.ends.entries().filter(|&(_, end)| end != 0).map(|(index, _)| index);
        if scope == Scope::Processor {
            return indices.collect();
        }
        let is_in_scope = |&at: &u32| self.program.is_protected(at) == (scope == Scope::Protected);
        indices.map(|index| RAM_START + index).filter(is_in_scope).collect()
    }

    pub fn finish(self, end: u64) -> [Census; 3] {
        let bits = self.model.bits(self.word_bytes() as u8).len() as u64;
        std::array::from_fn(|scope| {
            let Census { live, classes, groups, .. } = self.census[scope];
            let space = live.max(self.places[scope] * (end - self.start));
            Census { space: bits * space, live: bits * live, classes: bits * classes, groups }
        })
    }
}

/// The groups of one model in one scope, in order of time.
pub(crate) struct Survey<'a> {
    golden: &'a Golden<'a>,
    scope: Scope,
    run: Run<'a>,
    tracker: Tracker<'a>,
    /// For brute force: the places, each of which is a group at every time.
    everywhere: Vec<u32>,
    waiting: VecDeque<Group>,
}

impl<'a> Survey<'a> {
    pub fn new(golden: &'a Golden<'a>, model: Model, scope: Scope) -> Self {
        let (mut run, start) = (golden.new_run(), golden.times.start);
        run.leap(golden, start);
        let tracker = Tracker { only: Some(scope), ..Tracker::new(golden.program, model, start) };
        Self { golden, scope, run, tracker, everywhere: Vec::new(), waiting: VecDeque::new() }
    }

    /// With a class for each single fault.
    pub fn unpruned(golden: &'a Golden<'a>, model: Model, scope: Scope) -> Self {
        let mut first = Self::new(golden, model, scope);
        first.by_ref().for_each(drop);
        Self { everywhere: first.tracker.touched(scope), ..Self::new(golden, model, scope) }
    }

    fn refill(&mut self) {
        let (time, scope) = (self.run.machine.time(), self.scope);
        self.run.watch(if self.everywhere.is_empty() { self.golden.times.end } else { time + 1 });
        let log = self.run.machine.log();
        if self.everywhere.is_empty() {
            let mut keep = |group: Group| self.waiting.push_back(group);
            let accesses = match self.golden.has_variable_code {
                true => data_accesses(self.golden.program, log),
                false => Cow::Borrowed(&log.accesses[..]),
            };
            self.tracker.note(log, &accesses, &mut keep);
        } else {
            let group = |&place| Group::single(time, log.steps[0].pc, place, scope, 1);
            self.waiting.extend(self.everywhere.iter().map(group));
        }
    }
}

impl Iterator for Survey<'_> {
    type Item = Group;

    #[inline]
    fn next(&mut self) -> Option<Group> {
        while self.waiting.is_empty() && self.run.machine.time() < self.golden.times.end {
            self.refill();
        }
        self.waiting.pop_front()
    }
}
