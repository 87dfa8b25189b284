//! What campaigns have found, as it is stored.

use crate::{Census, Error, Fault, Method, Outcome, Plan, Shard};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

const EXAMPLES: usize = 5;
/// The normal distribution has 95% of its weight within so many standard deviations.
const DEVIATIONS: f64 = 1.959_963_984_540_054;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByOutcome<T> {
    no_effect: T,
    repaired: T,
    detected: T,
    crash: T,
    hang: T,
    silent: T,
}

impl<T> Index<Outcome> for ByOutcome<T> {
    type Output = T;

    fn index(&self, outcome: Outcome) -> &T {
        let Self { no_effect, repaired, detected, crash, hang, silent } = self;
        [no_effect, repaired, detected, crash, hang, silent][outcome as usize]
    }
}

impl<T> IndexMut<Outcome> for ByOutcome<T> {
    fn index_mut(&mut self, outcome: Outcome) -> &mut T {
        match outcome {
            Outcome::NoEffect => &mut self.no_effect,
            Outcome::Repaired => &mut self.repaired,
            Outcome::Detected => &mut self.detected,
            Outcome::Crash => &mut self.crash,
            Outcome::Hang => &mut self.hang,
            Outcome::Silent => &mut self.silent,
        }
    }
}

impl ByOutcome<u64> {
    pub fn total(&self) -> u64 {
        Outcome::ALL.iter().fold(0, |sum: u64, &outcome| sum.saturating_add(self[outcome]))
    }

    pub fn failures(&self) -> Failures {
        Failures { crash: self.crash, hang: self.hang, silent: self.silent }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failures {
    pub crash: u64,
    pub hang: u64,
    pub silent: u64,
}

impl Failures {
    pub fn total(self) -> u64 {
        self.crash.saturating_add(self.hang).saturating_add(self.silent)
    }

    fn add(&mut self, more: Self) {
        add(&mut self.crash, more.crash);
        add(&mut self.hang, more.hang);
        add(&mut self.silent, more.silent);
    }
}

/// Only an edited file can have counts whose sum does not fit.
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// The sum of some experiments. A sample has the weight one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub experiments: ByOutcome<u64>,
    pub weights: ByOutcome<u64>,
    pub by_variable: BTreeMap<String, Failures>,
    /// Of the instruction that meets the fault, as is the origin.
    pub by_function: BTreeMap<String, Failures>,
    pub by_origin: BTreeMap<String, Failures>,
    /// The earliest few.
    pub examples: ByOutcome<BTreeSet<Fault>>,
    /// What the samples took.
    pub instructions: u64,
    pub repaired_a_constant: bool,
    pub lost_a_constant: bool,
}

impl Tally {
    /// For a tally that gets its faults in order of time.
    pub(crate) fn wants_example(&self, outcome: Outcome) -> bool {
        self.examples[outcome].len() < EXAMPLES
    }

    pub(crate) fn offer_example(&mut self, outcome: Outcome, fault: Fault) {
        let examples = &mut self.examples[outcome];
        if examples.len() < EXAMPLES || examples.last().is_some_and(|last| fault < *last) {
            examples.insert(fault);
        }
        if examples.len() > EXAMPLES {
            examples.pop_last();
        }
    }

    fn lists(&mut self) -> [&mut BTreeMap<String, Failures>; 3] {
        [&mut self.by_variable, &mut self.by_function, &mut self.by_origin]
    }

    /// `names` are the variable, the function and the origin.
    pub(crate) fn blame(&mut self, names: [&str; 3], outcome: Outcome, weight: u64) {
        let mut weights = ByOutcome::default();
        weights[outcome] = weight;
        for (list, name) in self.lists().into_iter().zip(names) {
            list.entry(name.to_owned()).or_default().add(weights.failures());
        }
    }

    pub fn add(&mut self, mut more: Self) {
        for outcome in Outcome::ALL {
            add(&mut self.experiments[outcome], more.experiments[outcome]);
            add(&mut self.weights[outcome], more.weights[outcome]);
            more.examples[outcome].iter().for_each(|&fault| self.offer_example(outcome, fault));
        }
        for (list, more) in self.lists().into_iter().zip(more.lists()) {
            for (name, failures) in std::mem::take(more) {
                list.entry(name).or_default().add(failures);
            }
        }
        add(&mut self.instructions, more.instructions);
        self.repaired_a_constant |= more.repaired_a_constant;
        self.lost_a_constant |= more.lost_a_constant;
    }

    /// A damaged constant is not written back, so its repair holds only if every later read repairs
    /// it too. Shortcuts take that for granted, which is wrong if some read has not.
    pub fn contradicts_shortcuts(&self) -> bool {
        self.repaired_a_constant && self.lost_a_constant
    }
}

/// A program with its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub program: String,
    pub digest: String,
    /// As options of `memloom cc`.
    pub policy: Option<String>,
    /// The time at which faults begin, and what the run takes from there.
    pub start: u64,
    pub instructions: u64,
    pub code_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Campaign {
    #[serde(flatten)]
    pub build: Build,
    #[serde(flatten)]
    pub plan: Plan,
    pub space: u64,
    pub live: u64,
    pub classes: u64,
    /// Numbers of faults; estimates if the campaign is sampled.
    pub outcomes: ByOutcome<u64>,
    /// For estimates, with 95% confidence.
    pub intervals: Option<ByOutcome<[u64; 2]>>,
    pub shards: u32,
    pub shards_done: BTreeSet<u32>,
    pub tally: Tally,
}

/// Wilson's score interval for a proportion.
fn interval(hits: u64, trials: u64) -> [f64; 2] {
    let (hits, misses, square) =
        (hits as f64, trials.saturating_sub(hits) as f64, DEVIATIONS.powi(2));
    let spread = DEVIATIONS * (hits * misses / (hits + misses).max(1.0) + square / 4.0).sqrt();
    [-spread, spread]
        .map(|it| ((hits + square / 2.0 + it) / (hits + misses + square)).clamp(0.0, 1.0))
}

impl Campaign {
    pub fn new(build: Build, plan: Plan, census: Census, shard: Shard, tally: Tally) -> Self {
        let Census { space, live, classes, .. } = census;
        let (outcomes, intervals, shards_done) =
            (ByOutcome::default(), None, [shard.number].into());
        let shards = shard.count;
        let mut campaign = Self {
            build,
            plan,
            space,
            live,
            classes,
            outcomes,
            intervals,
            shards,
            shards_done,
            tally,
        };
        campaign.derive();
        campaign
    }

    pub fn is_complete(&self) -> bool {
        self.shards_done.len() == self.shards as usize
    }

    /// Whether its numbers are estimates.
    pub fn is_sampled(&self) -> bool {
        matches!(self.plan.method, Method::Sampled { .. })
    }

    /// The number of faults that a weight of the tally stands for.
    pub fn faults(&self, weight: u64) -> u64 {
        match self.plan.method {
            Method::Sampled { .. } => {
                let samples = u128::from(self.tally.experiments.total().max(1));
                ((u128::from(weight) * u128::from(self.live) + samples / 2) / samples) as u64
            }
            Method::Exhaustive | Method::BruteForce => weight,
        }
    }

    /// With 95% confidence, for a sampled campaign.
    pub fn interval(&self, weight: u64) -> Option<[u64; 2]> {
        let shares = interval(weight, self.tally.experiments.total());
        self.is_sampled().then(|| shares.map(|share| (share * self.live as f64).round() as u64))
    }

    fn derive(&mut self) {
        let (mut intervals, pruned) = (None::<ByOutcome<_>>, self.space.saturating_sub(self.live));
        for outcome in Outcome::ALL {
            let has_pruned = outcome == Outcome::NoEffect && self.plan.method != Method::BruteForce;
            let (weight, pruned) =
                (self.tally.weights[outcome], if has_pruned { pruned } else { 0 });
            self.outcomes[outcome] = self.faults(weight).saturating_add(pruned);
            if let Some(bounds) = self.interval(weight) {
                intervals.get_or_insert_default()[outcome] =
                    bounds.map(|it| it.saturating_add(pruned));
            }
        }
        self.intervals = intervals;
        if self.is_complete() {
            (self.shards, self.shards_done) = (1, [1].into());
        }
    }

    fn title(&self) -> String {
        format!("{} ({}, {})", self.build.program, self.plan.model, self.plan.scope.name())
    }

    /// Whether both are meant as parts of one campaign. Its shards may name the program differently.
    fn belongs_with(&self, other: &Self) -> bool {
        let subject = |it: &Self| (it.build.digest.clone(), it.plan.model, it.plan.scope);
        let is_other_campaign = (self.shards == 1 || other.shards == 1) && self.plan != other.plan;
        let is_twin = self.build.program != other.build.program
            && !self.shards_done.is_disjoint(&other.shards_done);
        subject(self) == subject(other) && !is_other_campaign && !is_twin
    }

    fn absorb(&mut self, other: Self) -> Result<(), String> {
        if let Some(twice) = self.shards_done.intersection(&other.shards_done).next() {
            return Err(format!(
                "shard {twice}/{} of {} is given twice",
                other.shards,
                self.title()
            ));
        } else if (self.plan, self.shards, self.live) != (other.plan, other.shards, other.live) {
            return Err(format!("the shards of {} were run with different options", self.title()));
        }
        self.shards_done.extend(other.shards_done);
        self.tally.add(other.tally);
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub campaigns: Vec<Campaign>,
}

impl Results {
    pub const VERSION: u32 = 1;

    pub fn new(campaigns: Vec<Campaign>) -> Self {
        Self { version: Self::VERSION, campaigns }
    }

    /// Adds up the shards of each campaign, all of which must be there.
    pub fn merge(parts: impl IntoIterator<Item = Self>) -> Result<Self, Error> {
        let mut campaigns: Vec<Campaign> = Vec::new();
        for part in parts.into_iter().flat_map(|results| results.campaigns) {
            match campaigns.iter_mut().find(|it| it.belongs_with(&part)) {
                Some(campaign) => campaign.absorb(part).map_err(Error::Results)?,
                None => campaigns.push(part),
            }
        }
        for campaign in &mut campaigns {
            let (title, shards) = (campaign.title(), campaign.shards);
            if let Some(missing) = (1..=shards).find(|it| !campaign.shards_done.contains(it)) {
                return Err(Error::Results(format!(
                    "shard {missing}/{shards} of {title} is missing"
                )));
            } else if campaign.tally.contradicts_shortcuts() {
                let reason = "repairs a constant at one read and not at another";
                let advice = "run its shards again with --no-shortcuts";
                return Err(Error::Results(format!("{title} {reason}; {advice}")));
            }
            campaign.derive();
        }
        Ok(Self::new(campaigns))
    }
}

#[cfg(test)]
mod tests {
    /// Two examples from Newcombe, "Two-sided confidence intervals for the single proportion", 1998.
    #[test]
    fn intervals_are_the_published_ones() {
        let rounded = |hits, trials| super::interval(hits, trials).map(|it| (it * 1e4).round());
        assert_eq!(rounded(81, 263), [2553.0, 3662.0]);
        assert_eq!(rounded(0, 20), [0.0, 1611.0]);
    }
}
