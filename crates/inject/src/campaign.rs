//! Divides a campaign into batches, and has threads work through them.
//!
//! The batches depend on the plan alone, and a tally is a sum. So neither threads, nor shards, nor
//! an interruption can change the result.

use crate::experiment::{Bench, Haste};
use crate::lockstep::Lockstep;
use crate::shortcut::Shortcuts;
use crate::survey::{Group, Survey};
use crate::{Fault, Golden, Model, Outcome, Program, Scope, Tally};
use memloom_riscv::Register;
use serde::{Deserialize, Serialize};
use std::sync::{Mutex, PoisonError};

/// Enough for the cores of a cluster, and few enough that noting each costs nothing.
const BATCHES: u64 = 4096;
const LARGEST_BATCH: u64 = 1 << 16;
/// In lockstep each batch pays for a golden run, so there are fewer.
const LOCKSTEP_BATCHES: u64 = 16;
const SMALLEST_CONVOY: u64 = 64;
const LARGEST_CONVOY: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub enum Method {
    /// One experiment for each class.
    Exhaustive,
    /// Faults drawn evenly, with replacement, from those that are in a class.
    Sampled { samples: u64, seed: u64 },
    /// One whole run for each single fault.
    BruteForce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub model: Model,
    pub scope: Scope,
    #[serde(flatten)]
    pub method: Method,
    /// Without them each experiment is run, until it has ended or wholly rejoined.
    pub shortcuts: bool,
}

/// Every `count`th batch. `number` counts from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub number: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub fn has(self, batch: u64) -> bool {
        batch % u64::from(self.count) + 1 == u64::from(self.number)
    }
}

/// Whoever runs a campaign. It is asked and told from several threads.
pub trait Progress: Sync {
    fn wants(&self, batch: u64) -> bool;
    fn finished(&self, batch: u64, tally: Tally);
}

/// A group, or for a sample one of its classes.
type Job = (Group, Option<Fault>);

fn samples<'a>(
    survey: Survey<'a>,
    (model, word_bytes): (Model, u8),
    mut positions: Vec<u64>,
) -> impl Iterator<Item = Job> + 'a {
    positions.sort_unstable();
    let (mut survey, mut group, mut span) = (survey, None, 0..0);
    let bits = model.bits(word_bytes).len() as u64;
    positions.into_iter().map_while(move |position| {
        while position >= span.end {
            span = span.end..span.end + bits * group.insert(survey.next()?).size().1;
        }
        let mut end = span.start;
        let (fault, _) = group?.faults(model, word_bytes).find(|(_, weight)| {
            end += weight;
            position < end
        })?;
        Some((group?, Some(fault)))
    })
}

impl Plan {
    fn jobs_in_all(&self, golden: &Golden) -> u64 {
        let census = golden.census(self.model, self.scope);
        let bits = self.model.bits(golden.program.isa.xlen.bytes()).len() as u64;
        match self.method {
            Method::Exhaustive => census.groups,
            Method::Sampled { samples, .. } => samples * u64::from(census.live != 0),
            Method::BruteForce => census.space / bits,
        }
    }

    fn batch_size(&self, golden: &Golden) -> u64 {
        let jobs = self.jobs_in_all(golden);
        let least = match self.suits_lockstep(golden) {
            true => jobs.div_ceil(LOCKSTEP_BATCHES).clamp(SMALLEST_CONVOY, LARGEST_CONVOY),
            false => 1,
        };
        jobs.div_ceil(BATCHES).clamp(least, LARGEST_BATCH)
    }

    pub fn batches(&self, golden: &Golden) -> u64 {
        self.jobs_in_all(golden).div_ceil(self.batch_size(golden))
    }

    /// Whether an exhaustive campaign can settle most classes without running them.
    pub fn suits_shortcuts(&self, golden: &Golden) -> bool {
        self.shortcuts
            && self.scope == Scope::Protected
            && matches!(self.model, Model::Flip | Model::Burst(_))
            && !golden.has_variable_code
    }

    /// For faults that only invert bits, and that no check is waiting for.
    fn suits_lockstep(&self, golden: &Golden) -> bool {
        self.shortcuts
            && self.method != Method::BruteForce
            && self.scope != Scope::Protected
            && matches!(self.model, Model::Flip | Model::Burst(_) | Model::Register)
            && !golden.has_variable_code
    }

    fn jobs<'a>(&self, golden: &'a Golden<'a>) -> Box<dyn Iterator<Item = Job> + Send + 'a> {
        let Self { model, scope, .. } = *self;
        match self.method {
            Method::Exhaustive => Box::new(Survey::new(golden, model, scope).map(|it| (it, None))),
            Method::BruteForce => {
                Box::new(Survey::unpruned(golden, model, scope).map(|it| (it, None)))
            }
            Method::Sampled { seed, .. } => {
                let (mut random, live) =
                    (fastrand::Rng::with_seed(seed), golden.census(model, scope).live);
                let positions = (0..self.jobs_in_all(golden)).map(|_| random.u64(..live)).collect();
                let word_bytes = golden.program.isa.xlen.bytes();
                Box::new(samples(Survey::new(golden, model, scope), (model, word_bytes), positions))
            }
        }
    }

    /// Runs the batches that `progress` wants.
    pub fn run(&self, golden: &Golden, threads: usize, progress: &dyn Progress) {
        let wanted: Vec<u64> = (0..self.batches(golden)).filter(|&it| progress.wants(it)).collect();
        let (size, threads) = (self.batch_size(golden) as usize, threads.min(wanted.len()));
        let source = Mutex::new((wanted.into_iter(), self.jobs(golden), 0));
        let next_batch = |batch: &mut Vec<Job>| {
            let (wanted, jobs, passed) =
                &mut *source.lock().unwrap_or_else(PoisonError::into_inner);
            let number = wanted.next()?;
            batch.clear();
            batch.extend(jobs.skip((number - *passed) as usize * size).take(size));
            *passed = number + 1;
            Some(number)
        };
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    let (mut worker, mut batch) = (Worker::new(*self, golden), Vec::new());
                    while let Some(number) = next_batch(&mut batch) {
                        worker.work(&batch);
                        progress.finished(number, std::mem::take(&mut worker.tally));
                    }
                });
            }
        });
    }
}

struct Worker<'a> {
    plan: Plan,
    program: &'a Program<'a>,
    haste: Haste,
    /// Of the model.
    bits: u64,
    bench: Bench<'a>,
    shortcuts: Option<Shortcuts>,
    lockstep: Option<Lockstep<'a>>,
    tally: Tally,
}

impl<'a> Worker<'a> {
    fn new(plan: Plan, golden: &'a Golden<'a>) -> Self {
        let haste = match plan.method {
            Method::BruteForce => Haste::None,
            _ if plan.suits_shortcuts(golden) => Haste::Trusts,
            _ => Haste::Rejoins,
        };
        let has_shortcuts = plan.method == Method::Exhaustive && plan.suits_shortcuts(golden);
        Self {
            plan,
            program: golden.program,
            haste,
            bits: plan.model.bits(golden.program.isa.xlen.bytes()).len() as u64,
            bench: Bench::new(golden),
            shortcuts: has_shortcuts.then(|| Shortcuts::new(plan.model)),
            lockstep: plan.suits_lockstep(golden).then(|| Lockstep::new(golden)),
            tally: Tally::default(),
        }
    }

    fn work(&mut self, batch: &[Job]) {
        let Some(mut lockstep) = self.lockstep.take() else {
            return batch.iter().for_each(|job| self.work_alone(job));
        };
        let (model, word_bytes) = (self.plan.model, self.program.isa.xlen.bytes());
        let mut all = batch.iter().flat_map(|(group, sample)| {
            let classes = sample.is_none().then(|| group.faults(model, word_bytes));
            let faults =
                sample.map(|fault| (fault, 1)).into_iter().chain(classes.into_iter().flatten());
            faults.map(move |(fault, weight)| (group, fault, weight))
        });
        while let convoy = Vec::from_iter(all.by_ref().take(LARGEST_CONVOY as usize))
            && !convoy.is_empty()
        {
            let faults = Vec::from_iter(convoy.iter().map(|&(_, fault, _)| fault));
            let (outcomes, effort) = lockstep.run(&mut self.bench, &faults);
            for (&(group, fault, weight), outcome) in convoy.iter().zip(outcomes) {
                self.note(group, fault, weight, outcome);
            }
            self.tally.instructions += if batch[0].1.is_some() { effort } else { 0 };
        }
        self.lockstep = Some(lockstep);
    }

    fn work_alone(&mut self, (group, sample): &Job) {
        let faults = group.faults(self.plan.model, self.program.isa.xlen.bytes());
        if let Some(fault) = *sample {
            self.experiment(group, fault, 1);
            self.tally.instructions += self.bench.instructions();
        } else if let Some(outcome) =
            self.shortcuts.as_mut().and_then(|it| it.outcome(&mut self.bench, group))
        {
            let (classes, weight) = group.size();
            self.count(group, outcome, self.bits * classes, self.bits * weight);
            if self.tally.wants_example(outcome) {
                faults.for_each(|(fault, _)| self.tally.offer_example(outcome, fault));
            }
        } else {
            faults.for_each(|(fault, weight)| self.experiment(group, fault, weight));
        }
    }

    #[inline]
    fn count(&mut self, group: &Group, outcome: Outcome, experiments: u64, weight: u64) {
        self.tally.experiments[outcome] += experiments;
        self.tally.weights[outcome] += weight;
        if self.haste == Haste::Trusts && self.program.is_read_only(group.place) {
            self.tally.repaired_a_constant |= outcome == Outcome::Repaired;
            self.tally.lost_a_constant |= !outcome.is_harmless();
        }
    }

    fn experiment(&mut self, group: &Group, fault: Fault, weight: u64) {
        let outcome = self.bench.try_fault(fault, self.haste);
        self.note(group, fault, weight, outcome);
    }

    fn note(&mut self, group: &Group, fault: Fault, weight: u64, outcome: Outcome) {
        let program = self.program;
        self.count(group, outcome, 1, weight);
        self.tally.offer_example(outcome, fault);
        if outcome.is_failure() {
            let variable = match fault.model {
                Model::Register => Register::from_field(fault.place).name(false),
                Model::Skip => "(instruction)",
                _ => program.variable(fault.place),
            };
            let names = [variable, program.function(group.pc), program.origin(group.pc)];
            self.tally.blame(names, outcome, weight);
        }
    }
}
