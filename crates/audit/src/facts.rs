//! What is known about the registers at one point.
//!
//! The registers fall into groups, within which all differences are known constants. Each group is
//! named after its lowest register, so equal knowledge has equal form, and the constants are the
//! group of `zero`. Nothing is known about memory. Every rule errs by forgetting.

use memloom_riscv::{Instruction, Op, Register};

/// Register `r` holds `roots[r] + offsets[r]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    roots: [u8; 32],
    offsets: [u32; 32],
    /// A bit for each register that is the root of another; most writes then need no search.
    shared: u32,
}

impl Facts {
    /// Nothing is known but that `gp` holds the distance.
    pub fn at_entry(distance: u32) -> Self {
        let roots = std::array::from_fn(|register| register as u8);
        let mut facts = Self { roots, offsets: [0; 32], shared: 0 };
        facts.assign(Register::GP, Register::ZERO, distance);
        facts
    }

    /// `left - right`, if it is known.
    pub fn difference(&self, left: Register, right: Register) -> Option<u32> {
        let (left, right) = (left.index(), right.index());
        (self.roots[left] == self.roots[right])
            .then(|| self.offsets[left].wrapping_sub(self.offsets[right]))
    }

    pub fn constant(&self, register: Register) -> Option<u32> {
        self.difference(register, Register::ZERO)
    }

    /// Names the members of the group `old` from `new` up after `new`, which is one of them.
    fn reroot(&mut self, old: u8, new: usize) {
        let shift = self.offsets[new];
        for member in new..32 {
            if self.roots[member] == old {
                self.roots[member] = new as u8;
                self.offsets[member] = self.offsets[member].wrapping_sub(shift);
            }
        }
        self.shared = self.shared & !(1 << old) | 1 << new;
    }

    pub fn forget(&mut self, register: Register) {
        let (index, number) = (register.index(), register.number());
        if register == Register::ZERO {
            return;
        }
        if self.shared & 1 << index != 0 {
            match (index + 1..32).find(|&member| self.roots[member] == number) {
                Some(heir) => self.reroot(number, heir),
                None => self.shared &= !(1 << index),
            }
        }
        (self.roots[index], self.offsets[index]) = (number, 0);
    }

    /// `target = source + addend`
    fn assign(&mut self, target: Register, source: Register, addend: u32) {
        let index = target.index();
        if target != source {
            self.forget(target);
        }
        let root = self.roots[source.index()];
        self.roots[index] = root;
        self.offsets[index] = self.offsets[source.index()].wrapping_add(addend);
        self.shared |= 1 << root;
        if target.number() <= root {
            self.reroot(root, index);
        }
    }

    /// Applies the instruction's own write; the effects of a callee are not part of it.
    pub fn apply(&mut self, instruction: Instruction, address: u32) {
        let Instruction { op, rs1, rs2, imm, .. } = instruction;
        let Some(target) = instruction.writes() else { return };
        let plus = |source, addend: Option<u32>| Some((source, addend?));
        let value = match op {
            Op::Lui => Some((Register::ZERO, imm as u32)),
            Op::Auipc => Some((Register::ZERO, address.wrapping_add_signed(imm))),
            Op::Addi => Some((rs1, imm as u32)),
            Op::Add => plus(rs1, self.constant(rs2)).or(plus(rs2, self.constant(rs1))),
            Op::Sub => plus(rs1, self.constant(rs2).map(u32::wrapping_neg)),
            _ => None,
        };
        match value {
            Some((source, addend)) => self.assign(target, source, addend),
            None => self.forget(target),
        }
    }

    /// Keeps what `other` knows too. Returns whether anything was forgotten.
    pub fn meet(&mut self, other: &Self) -> bool {
        if self.roots == other.roots && self.offsets == other.offsets {
            return false;
        }
        let old = self.clone();
        let key = |register: usize| {
            let disagreement = old.offsets[register].wrapping_sub(other.offsets[register]);
            (old.roots[register], other.roots[register], disagreement)
        };
        self.shared = 0;
        for register in 0..32 {
            let lowest = usize::from(old.roots[register].max(other.roots[register]));
            let root = (lowest..register).find(|&root| key(root) == key(register));
            self.shared |= root.map_or(0, |root| 1 << root);
            let root = root.unwrap_or(register);
            self.roots[register] = root as u8;
            self.offsets[register] = old.offsets[register].wrapping_sub(old.offsets[root]);
        }
        self.roots != old.roots
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;
    use memloom_sim::{Hart, Memory};

    const DISTANCE: u32 = 0x40_0000;

    fn run_at_random(random: &mut Rng, facts: &mut Facts, hart: &mut Hart, count: usize) {
        for _ in 0..count {
            let op = [Op::Addi, Op::Addi, Op::Add, Op::Sub, Op::Lui, Op::Xor][random.usize(..6)];
            let [rd, rs1, rs2] = [(); 3].map(|()| Register::from_field(random.u32(..9)));
            let instruction = Instruction::new(op, rd, rs1, rs2, random.i32(-1..2));
            facts.apply(instruction, hart.pc);
            hart.execute(&mut Memory::new(0, 0), instruction, 4).unwrap();
        }
    }

    #[test]
    fn a_meet_keeps_exactly_the_common_facts_and_the_simulator_confirms_them() {
        let random = &mut Rng::with_seed(1);
        let mut confirmed = 0;
        for _ in 0..2000 {
            let (mut facts, mut hart) = (Facts::at_entry(DISTANCE), Hart::default());
            Register::all().for_each(|register| hart.set(register, random.u32(..)));
            hart.set(Register::GP, DISTANCE);
            run_at_random(random, &mut facts, &mut hart, 8);
            let (mut other, mut other_hart) = (facts.clone(), hart.clone());
            run_at_random(random, &mut facts, &mut hart, 3);
            run_at_random(random, &mut other, &mut other_hart, 3);
            let mut met = facts.clone();
            met.meet(&other);
            let (mut later, mut later_hart) = (met.clone(), other_hart.clone());
            run_at_random(random, &mut later, &mut later_hart, 3);

            let registers = || Register::all().take(9);
            for (left, right) in registers().flat_map(|l| registers().map(move |r| (l, r))) {
                let common = facts
                    .difference(left, right)
                    .filter(|&known| other.difference(left, right) == Some(known));
                assert_eq!(met.difference(left, right), common);
                for (facts, hart) in [(&facts, &hart), (&other, &other_hart), (&later, &later_hart)]
                {
                    if let Some(known) = facts.difference(left, right) {
                        assert_eq!(hart.get(left).wrapping_sub(hart.get(right)), known);
                        confirmed += usize::from(left != right);
                    }
                }
            }
        }
        assert!(confirmed > 10_000, "only {confirmed} facts were found");
    }
}
