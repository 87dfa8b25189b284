//! Which registers hold second addresses at a point in the code.

use crate::{Effect, Register, RegisterSet, Step};

/// The holder has the second address of `base + excess`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Second {
    pub holder: Register,
    pub base: Register,
    pub excess: i32,
}

#[derive(Clone, Default)]
pub(crate) struct Seconds(Vec<Second>);

impl Seconds {
    pub fn iter(&self) -> impl Iterator<Item = Second> {
        self.0.iter().copied()
    }

    pub fn holds_exactly(&self, holder: Register, base: Register) -> bool {
        self.0.contains(&Second { holder, base, excess: 0 })
    }

    pub fn set(&mut self, holder: Register, base: Register, excess: i32) {
        self.forget(holder.into());
        self.0.push(Second { holder, base, excess });
    }

    pub fn forget(&mut self, changed: RegisterSet) {
        self.0.retain(|second| !changed.contains(second.holder) && !changed.contains(second.base));
    }

    pub fn keep_common(&mut self, other: &Self) {
        self.0.retain(|second| other.0.contains(second));
    }

    pub fn pass<Op>(&mut self, step: &Step<Op>) {
        let mut copies = Vec::new();
        if let Effect::Copy { to, from, plus } = step.effect {
            let sources = self.iter().filter(|second| second.base == from && second.holder != to);
            copies.extend(sources.map(|second| Second {
                base: to,
                excess: second.excess.wrapping_sub(plus),
                ..second
            }));
        }
        self.forget(step.changes());
        self.0.append(&mut copies);
    }
}
