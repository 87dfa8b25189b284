//! What the later phases need to know about a function's control and data flow.
//!
//! Liveness starts from the adapter's live-out sets and is all that correctness rests on. The
//! loops, the frequencies and the wanted bases only steer choices.

use crate::{Access, Effect, Function, Register, RegisterSet, Step};

/// How many times the number of blocks the search for loops may visit. It bounds the time that
/// deep nests take, at the price of treating their outer loops as straight-line code.
const LOOP_BUDGET: usize = 24;
const ASSUMED_TRIP_COUNT: f32 = 8.0;

pub(crate) struct Flow {
    /// Every block, each after its predecessors but for those that close a cycle.
    pub order: Vec<usize>,
    pub predecessors: Vec<Vec<usize>>,
    /// Each loop's blocks in `order`; inner loops come before the loops around them.
    pub loops: Vec<Vec<usize>>,
    pub frequency: Vec<f32>,
    /// By step.
    pub live_before: Vec<RegisterSet>,
    /// By step: the base whose second address it can share.
    pub base: Vec<Option<Register>>,
    /// By step: the registers that may yet serve as such a base, before any call.
    pub wanted_after: Vec<RegisterSet>,
    /// By block: the same at its start.
    pub wanted_in: Vec<RegisterSet>,
}

impl Flow {
    pub fn of<Op>(
        function: &Function<Op>,
        shared_base: impl Fn(&Access<Op>) -> Option<Register>,
    ) -> Self {
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        let mut live_before = vec![RegisterSet::NONE; function.steps.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            for &successor in &block.successors {
                predecessors[successor].push(index);
            }
            let mut live = block.live_out;
            for step in block.steps.clone().rev() {
                let Step { reads, writes, known_dead, .. } = function.steps[step];
                live = ((live - writes) | reads) - known_dead;
                live_before[step] = live;
            }
        }
        let base = function.steps.iter().map(|step| match &step.effect {
            Effect::Access(access) => shared_base(access),
            _ => None,
        });
        let order = reverse_postorder(function);
        let loops = find_loops(&order, &predecessors);
        let mut by_depth = vec![1.0; order.len()];
        for &block in loops.iter().flatten() {
            by_depth[block] = f32::min(by_depth[block] * ASSUMED_TRIP_COUNT, 1e12);
        }
        let frequency = function.blocks.iter().zip(by_depth);
        let mut flow = Self {
            frequency: frequency.map(|(block, guess)| block.frequency.unwrap_or(guess)).collect(),
            base: base.collect(),
            wanted_after: vec![RegisterSet::NONE; function.steps.len()],
            wanted_in: vec![RegisterSet::NONE; function.blocks.len()],
            order,
            predecessors,
            loops,
            live_before,
        };
        flow.find_wanted(function);
        flow
    }

    fn find_wanted<Op>(&mut self, function: &Function<Op>) {
        let mut work = self.order.clone();
        let mut queued = vec![true; work.len()];
        while let Some(index) = work.pop() {
            queued[index] = false;
            let mut wanted = self.wanted_out(function, index);
            for at in function.blocks[index].steps.clone().rev() {
                self.wanted_after[at] = wanted;
                let step = &function.steps[at];
                wanted = match step.effect {
                    Effect::Call { .. } => RegisterSet::NONE,
                    Effect::Copy { to, from, .. } if wanted.contains(to) => (wanted - to) | from,
                    _ => (wanted - step.writes) | self.base[at],
                };
            }
            if std::mem::replace(&mut self.wanted_in[index], wanted) != wanted {
                for &predecessor in &self.predecessors[index] {
                    if !std::mem::replace(&mut queued[predecessor], true) {
                        work.push(predecessor);
                    }
                }
            }
        }
    }

    pub fn wanted_out<Op>(&self, function: &Function<Op>, block: usize) -> RegisterSet {
        let successors = function.blocks[block].successors.iter();
        let seen = successors.filter(|&&successor| !function.blocks[successor].entered_unseen);
        seen.map(|&successor| self.wanted_in[successor]).collect()
    }

    /// The registers that the program needs, or computes, anywhere from a step to its block's end.
    pub fn busy_from<Op>(&self, function: &Function<Op>, block: usize, step: usize) -> RegisterSet {
        let block = &function.blocks[block];
        let busy = (step..block.steps.end).map(|at| match function.steps[at].effect {
            Effect::Call { .. } => self.live_before[at],
            _ => self.live_before[at] | function.steps[at].writes,
        });
        busy.collect::<RegisterSet>() | block.live_out
    }
}

fn reverse_postorder<Op>(function: &Function<Op>) -> Vec<usize> {
    let mut seen = vec![false; function.blocks.len()];
    let mut order = Vec::with_capacity(seen.len());
    for root in 0..seen.len() {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        let mut path = vec![(root, function.blocks[root].successors.iter())];
        while let Some((block, rest)) = path.last_mut() {
            match rest.find(|&&successor| !std::mem::replace(&mut seen[successor], true)) {
                Some(&next) => path.push((next, function.blocks[next].successors.iter())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
    }
    order.reverse();
    order
}

fn find_loops(order: &[usize], predecessors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut rank = vec![0; order.len()];
    for (position, &block) in order.iter().enumerate() {
        rank[block] = position;
    }
    let mut latest_header = vec![usize::MAX; order.len()];
    let mut budget = LOOP_BUDGET * order.len();
    let mut loops = Vec::new();
    for &header in order.iter().rev() {
        let behind = |block: usize| {
            predecessors[block].iter().copied().filter(|&other| rank[other] >= rank[header])
        };
        let mut work: Vec<usize> = behind(header).collect();
        if work.is_empty() {
            continue;
        }
        let mut body = vec![header];
        latest_header[header] = header;
        while let Some(block) = work.pop() {
            if std::mem::replace(&mut latest_header[block], header) != header {
                body.push(block);
                work.extend(behind(block));
            }
        }
        let Some(rest) = budget.checked_sub(body.len()) else { break };
        budget = rest;
        body.sort_unstable_by_key(|&block| rank[block]);
        loops.push(body);
    }
    loops
}
