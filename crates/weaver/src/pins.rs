//! Chooses second addresses to keep in a register throughout a loop, or a whole function.
//!
//! A pin is a promise about block boundaries only: a pinned block may assume that the holder is
//! its base's second address, and each predecessor makes that true if it is not. Within a block the holder
//! may be lost to a call or taken for something else. So a poor choice costs instructions and
//! never correctness, provided that the holder is free wherever a predecessor must set it.

use crate::flow::Flow;
use crate::{Effect, Function, Register, RegisterSet};

/// How many free registers a block's other accesses can put to use.
const COMFORTABLE_SCRATCH: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pin {
    pub base: Register,
    pub holder: Register,
}

pub(crate) struct Pins {
    /// By block: where second addresses belong in it.
    pub within: Vec<Vec<Pin>>,
    /// By block: what it may assume at its start.
    pub assumed: Vec<Vec<Pin>>,
    /// By block: what it must establish before it ends.
    pub owed: Vec<Vec<Pin>>,
}

struct Summary {
    busy: RegisterSet,
    busy_at_end: RegisterSet,
    changed_by_jumps: RegisterSet,
    bases: RegisterSet,
    /// Bases that it uses before they change or a call intervenes.
    exposed: RegisterSet,
    /// Bases whose second address it leaves behind.
    computed: RegisterSet,
    /// Bases whose second address does not get through it unchanged.
    lost: RegisterSet,
    fewest_free: usize,
}

impl Summary {
    fn of<Op>(function: &Function<Op>, flow: &Flow, block: usize) -> Self {
        let steps = function.blocks[block].steps.clone();
        let first_jump = function.first_jump(block);
        let mut summary = Self {
            busy: flow.busy_from(function, block, steps.start),
            busy_at_end: flow.busy_from(function, block, first_jump),
            changed_by_jumps: (first_jump..steps.end).map(|at| function.steps[at].writes).collect(),
            bases: RegisterSet::NONE,
            exposed: RegisterSet::NONE,
            computed: RegisterSet::NONE,
            lost: RegisterSet::NONE,
            fewest_free: Register::COUNT,
        };
        for at in steps {
            let step = &function.steps[at];
            if let Some(base) = flow.base[at] {
                summary.bases |= base;
                summary.exposed |= RegisterSet::from(base) - summary.lost;
                summary.computed |= base;
                let free = function.scratch - flow.live_before[at] - step.writes;
                summary.fewest_free = summary.fewest_free.min(free.len());
            }
            let is_call = matches!(step.effect, Effect::Call { .. });
            let lost = if is_call { RegisterSet::ALL } else { step.writes };
            summary.lost |= lost;
            summary.computed = summary.computed - lost;
        }
        summary
    }
}

pub(crate) fn choose<Op>(function: &Function<Op>, flow: &Flow, temporaries: &[Register]) -> Pins {
    let count = function.blocks.len();
    let none = vec![Vec::new(); count];
    let mut chooser = Chooser {
        function,
        flow,
        summaries: (0..count).map(|block| Summary::of(function, flow, block)).collect(),
        pins: Pins { within: none.clone(), assumed: none.clone(), owed: none },
        inside: vec![false; count],
        available_out: vec![RegisterSet::NONE; count],
    };
    for region in flow.loops.iter().chain([&flow.order]) {
        region.iter().for_each(|&block| chooser.inside[block] = true);
        chooser.pin_region(region, temporaries);
        region.iter().for_each(|&block| chooser.inside[block] = false);
    }
    chooser.pins
}

struct Chooser<'a, Op> {
    function: &'a Function<Op>,
    flow: &'a Flow,
    summaries: Vec<Summary>,
    pins: Pins,
    inside: Vec<bool>,
    available_out: Vec<RegisterSet>,
}

impl<Op> Chooser<'_, Op> {
    fn pin_region(&mut self, region: &[usize], temporaries: &[Register]) {
        let mut candidates: Vec<(Register, f32)> = (RegisterSet::ALL.iter())
            .zip(self.savings(region))
            .filter(|&(_, saving)| saving > 0.0)
            .collect();
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (base, saving) in candidates {
            let debtors = self.debtors(region, base);
            let usable = self.usable_holders(region, base, &debtors);
            // Other accesses come and go, so they profit most from the short encodings.
            let Some(&holder) = temporaries.iter().rfind(|&&holder| usable.contains(holder)) else {
                continue;
            };
            let pin = Pin { base, holder };
            if saving <= self.cost(region, pin, &debtors) * 1.05 {
                continue;
            }
            let add = |pins: &mut Vec<Pin>| pins.extend((!pins.contains(&pin)).then_some(pin));
            for &block in region {
                add(&mut self.pins.within[block]);
                if self.would_assume(block, base) {
                    add(&mut self.pins.assumed[block]);
                }
            }
            debtors.iter().for_each(|&block| add(&mut self.pins.owed[block]));
        }
    }

    fn would_assume(&self, block: usize, base: Register) -> bool {
        let is_entry = block == 0 || self.flow.predecessors[block].is_empty();
        !is_entry
            && !self.function.blocks[block].entered_unseen
            && self.flow.wanted_in[block].contains(base)
    }

    /// By base, how many instructions would compute its second address where a pin has it ready.
    fn savings(&mut self, region: &[usize]) -> [f32; Register::COUNT] {
        let mut savings = [0.0; Register::COUNT];
        region.iter().for_each(|&block| self.available_out[block] = RegisterSet::NONE);
        for &block in region {
            let summary = &self.summaries[block];
            let mut available = RegisterSet::NONE;
            if !self.function.blocks[block].entered_unseen {
                let from = |&other: &usize| match self.inside[other] {
                    true => self.available_out[other],
                    false => RegisterSet::NONE,
                };
                let inherited = self.flow.predecessors[block].iter().map(from);
                available = inherited.reduce(|a, b| a & b).unwrap_or_default();
            }
            available |=
                self.pins.assumed[block].iter().map(|pin| pin.base).collect::<RegisterSet>();
            let mut recomputed = summary.exposed - available;
            available = (available | summary.exposed) - summary.lost;
            for pin in &self.pins.owed[block] {
                if !summary.lost.contains(pin.base) && !available.contains(pin.base) {
                    recomputed |= pin.base;
                }
                available |= pin.base;
            }
            self.available_out[block] = available | summary.computed;
            for base in recomputed.iter().filter(|&base| self.would_assume(block, base)) {
                savings[base.index()] += self.flow.frequency[block];
            }
        }
        savings
    }

    /// The blocks that would have to end with the second address of `base` in its holder.
    fn debtors(&self, region: &[usize], base: Register) -> Vec<usize> {
        let assuming = region.iter().filter(|&&block| self.would_assume(block, base));
        let mut debtors: Vec<usize> =
            assuming.flat_map(|&block| &self.flow.predecessors[block]).copied().collect();
        debtors.sort_unstable();
        debtors.dedup();
        debtors
    }

    fn usable_holders(&self, region: &[usize], base: Register, debtors: &[usize]) -> RegisterSet {
        let mut usable = self.function.scratch - self.function.last_resort;
        for &block in region {
            usable = usable - self.summaries[block].busy;
            for pin in &self.pins.within[block] {
                usable =
                    if pin.base == base { usable & pin.holder.into() } else { usable - pin.holder };
            }
        }
        for &block in region.iter().chain(debtors) {
            let others = self.pins.owed[block].iter().filter(|pin| pin.base != base);
            usable = usable - others.map(|pin| pin.holder).collect::<RegisterSet>();
        }
        for summary in debtors.iter().map(|&block| &self.summaries[block]) {
            if summary.changed_by_jumps.contains(base) {
                return RegisterSet::NONE;
            }
            usable = usable - summary.busy_at_end - summary.changed_by_jumps;
        }
        usable
    }

    /// How many instructions the pin would add: to set its holder, and for want of that register.
    fn cost(&self, region: &[usize], pin: Pin, debtors: &[usize]) -> f32 {
        let must_set = |&&block: &&usize| {
            let summary = &self.summaries[block];
            let arrives = self.inside[block] && self.would_assume(block, pin.base);
            let passes = arrives && !summary.lost.contains(pin.base);
            let computed = self.inside[block] && summary.computed.contains(pin.base);
            !passes && !computed && !self.pins.owed[block].contains(&pin)
        };
        let mut cost: f32 =
            debtors.iter().filter(must_set).map(|&at| self.flow.frequency[at]).sum();
        for &block in region {
            let (summary, within) = (&self.summaries[block], &self.pins.within[block]);
            let pinned = within.iter().map(|pin| pin.base).collect::<RegisterSet>() | pin.base;
            if within.contains(&pin) {
                continue;
            }
            let left = summary.fewest_free.saturating_sub(within.len() + 1);
            if left == 0 {
                cost += self.flow.frequency[block];
            } else if left < COMFORTABLE_SCRATCH && !(summary.bases - pinned).is_empty() {
                cost += self.flow.frequency[block] / 2.0;
            }
        }
        cost
    }
}
