//! Ranks the free registers at an access by what it would cost to use them.

use crate::flow::Flow;
use crate::pins::Pin;
use crate::seconds::Seconds;
use crate::{Effect, Function, Register, RegisterSet};
use std::cmp::Reverse;

/// How many steps ahead the choice looks.
const HORIZON: usize = 96;
/// Distances, in steps, that stand for uses beyond that.
const PINNED: usize = HORIZON + 1;
const PERHAPS: usize = HORIZON + 2;
pub(crate) const NEVER: usize = HORIZON + 3;

pub(crate) struct Outlook {
    /// By register: how soon the second address of its present value is used again.
    next_use: [usize; Register::COUNT],
    /// By register: the same for the last such use.
    last_use: [usize; Register::COUNT],
    /// By register: how soon the program changes it.
    next_change: [usize; Register::COUNT],
    /// By register: how soon the second address that it holds, or is pinned to hold, is used.
    held_use: [usize; Register::COUNT],
    /// The free registers, cheapest first.
    pub ranked: Vec<Register>,
}

/// An access, and all that is known at it.
#[derive(Clone, Copy)]
pub(crate) struct Position<'a, Op> {
    pub function: &'a Function<Op>,
    pub flow: &'a Flow,
    pub block: usize,
    pub step: usize,
    pub pins: &'a [Pin],
    pub owed: &'a [Pin],
}

impl<Op> Position<'_, Op> {
    pub fn operands(&self) -> RegisterSet {
        let step = &self.function.steps[self.step];
        step.reads | step.writes
    }
}

impl Outlook {
    pub fn at<Op>(position: &Position<Op>, seconds: &Seconds, temporaries: &[Register]) -> Self {
        let Position { function, flow, step, .. } = *position;
        let mut outlook = Self {
            next_use: [NEVER; Register::COUNT],
            last_use: [0; Register::COUNT],
            next_change: [NEVER; Register::COUNT],
            held_use: [NEVER; Register::COUNT],
            ranked: Vec::with_capacity(temporaries.len()),
        };
        outlook.look_ahead(position);
        for pin in position.pins {
            outlook.held_use[pin.holder.index()] = PERHAPS;
        }
        for second in seconds.iter() {
            let (next_use, holder) = (outlook.next_use(second.base), second.holder.index());
            if next_use <= outlook.next_change[holder] {
                outlook.held_use[holder] = outlook.held_use[holder].min(next_use);
            }
        }
        let free = function.scratch - flow.live_before[step] - function.steps[step].writes;
        outlook.ranked.extend(temporaries.iter().filter(|&&register| free.contains(register)));
        outlook.ranked.sort_by_key(|&register| {
            (function.last_resort.contains(register), Reverse(outlook.held_use[register.index()]))
        });
        outlook
    }

    fn look_ahead<Op>(&mut self, position: &Position<Op>) {
        let Position { function, flow, step, .. } = *position;
        let block_end = function.blocks[position.block].steps.end;
        let end = block_end.min(step + HORIZON);
        // By register: the register that has, at the access, the value that it derives from.
        let mut source: [_; Register::COUNT] = std::array::from_fn(|n| Register::new(n as u8));
        for (distance, at) in (step..end).enumerate() {
            if let Some(base) = flow.base[at].filter(|_| at != step) {
                self.note_use(source[base.index()], distance);
            }
            let next = &function.steps[at];
            let copy = match next.effect {
                Effect::Call { .. } => return,
                Effect::Copy { to, from, .. } => Some((to, source[from.index()])),
                _ => None,
            };
            for register in next.writes.iter() {
                source[register.index()] = None;
                let change = &mut self.next_change[register.index()];
                *change = distance.min(*change);
            }
            if let Some((to, original)) = copy {
                source[to.index()] = original;
            }
        }
        let owed: RegisterSet = position.owed.iter().map(|pin| pin.base).collect();
        for base in flow.wanted_after[end - 1].iter() {
            let is_certain = owed.contains(base) || end < block_end;
            self.note_use(source[base.index()], if is_certain { PINNED } else { PERHAPS });
        }
    }

    fn note_use(&mut self, base: Option<Register>, distance: usize) {
        if let Some(base) = base.map(Register::index) {
            self.next_use[base] = self.next_use[base].min(distance);
            self.last_use[base] = self.last_use[base].max(distance);
        }
    }

    pub fn next_use(&self, base: Register) -> usize {
        self.next_use[base.index()]
    }

    pub fn held_use(&self, holder: Register) -> usize {
        self.held_use[holder.index()]
    }

    /// Where to keep the second address of `base`: among the cheapest registers, one that the
    /// program leaves alone for long enough. A `habit` lets the address survive where paths meet.
    pub fn holder_for(
        &self,
        base: Register,
        habit: Option<Register>,
        busy_later: RegisterSet,
        last_resort: RegisterSet,
    ) -> Option<Register> {
        let last_use = self.last_use[base.index()];
        self.ranked.iter().copied().min_by_key(|&register| {
            let lasts = self.next_change[register.index()].min(last_use);
            let outlives_block = last_use > HORIZON;
            (
                last_resort.contains(register),
                Reverse(self.held_use(register)),
                Reverse(lasts),
                outlives_block && busy_later.contains(register),
                outlives_block && habit != Some(register),
            )
        })
    }
}
