//! What is known about the registers at one point.
//!
//! The registers fall into groups, within which all differences are known constants. Each group is
//! named after its lowest register, so equal knowledge has equal form, and the constants are the
//! group of `zero`. Under the interleaved layout a register may also be linked to another, as
//! twice that one plus a constant. Nothing is known about memory. Every rule errs by forgetting.
//!
//! Doubling is modulo 2^32, and on RV64 the additions after it are not. So there a link assumes
//! that a pointer does not cross a multiple of 2^31 while its double is carried along.

use crate::access::wrap;
use memloom_records::Layout;
use memloom_riscv::{Instruction, Op, Register, Xlen};

/// How one register's value follows from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Plus(u64),
    TwicePlus(i32),
}

impl Relation {
    /// The result has yet to be cut to the width of a register.
    pub fn apply(self, value: u64) -> u64 {
        match self {
            Self::Plus(addend) => value.wrapping_add(addend),
            Self::TwicePlus(excess) => {
                u64::from((value as u32) << 1).wrapping_add_signed(excess.into())
            }
        }
    }
}

/// A register holds twice `source`, plus `excess`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Link {
    source: Register,
    excess: i32,
}

impl Link {
    /// The same fact about a new source, which is `step` more than the old one.
    fn rebased(self, source: Register, step: u64) -> Self {
        Self { source, excess: self.excess.wrapping_sub((step as i32).wrapping_mul(2)) }
    }
}

/// The registers whose bits are set.
fn members(mut set: u32) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Register::from_field(set.trailing_zeros()))?;
        set &= set - 1;
        Some(lowest)
    })
}

/// Register `r` holds `roots[r] + offsets[r]`.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    xlen: Xlen,
    layout: Layout,
    roots: [u8; 32],
    offsets: [u64; 32],
    /// A bit for each register that is the root of another; most writes then need no search.
    shared: u32,
    /// A bit for each register whose entry in `links` counts.
    linked: u32,
    links: [Link; 32],
    /// If the instruction before began a doubling on RV64: its result, and the link to come.
    half_doubled: Option<(Register, Link)>,
}

impl Facts {
    /// Nothing is known but that `gp` holds the distance.
    pub fn at_entry(xlen: Xlen, layout: Layout, distance: u32) -> Self {
        let mut facts = Self {
            xlen,
            layout,
            roots: std::array::from_fn(|register| register as u8),
            offsets: [0; 32],
            shared: 0,
            linked: 0,
            links: [Link { source: Register::ZERO, excess: 0 }; 32],
            half_doubled: None,
        };
        facts.assign(Register::GP, Register::ZERO, distance.into());
        facts
    }

    /// `left - right`, if it is known.
    fn difference(&self, left: Register, right: Register) -> Option<u64> {
        let (left, right) = (left.index(), right.index());
        (self.roots[left] == self.roots[right])
            .then(|| wrap(self.xlen, self.offsets[left].wrapping_sub(self.offsets[right])))
    }

    pub fn constant(&self, register: Register) -> Option<u64> {
        self.difference(register, Register::ZERO)
    }

    fn link(&self, register: Register) -> Option<Link> {
        (self.linked & 1 << register.index() != 0).then(|| self.links[register.index()])
    }

    fn set_link(&mut self, register: Register, link: Option<Link>) {
        self.linked &= !(1 << register.index());
        if let Some(link) = link {
            self.linked |= 1 << register.index();
            self.links[register.index()] = link;
        }
    }

    /// The link of `register`, in terms of `source`.
    fn link_to(&self, register: Register, source: Register) -> Option<Link> {
        let link = self.link(register)?;
        Some(link.rebased(source, self.difference(source, link.source)?))
    }

    /// How `register` follows from `anchor`, if that is known.
    pub fn relation(&self, register: Register, anchor: Register) -> Option<Relation> {
        match self.link_to(register, anchor) {
            Some(link) => Some(Relation::TwicePlus(link.excess)),
            None => self.difference(register, anchor).map(Relation::Plus),
        }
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

    /// Drops the register's link, and hands the links to it on to others of its group.
    fn unlink(&mut self, register: Register) {
        self.set_link(register, None);
        for double in members(self.linked) {
            if self.links[double.index()].source == register {
                let mut heirs = Register::all().filter(|&heir| heir != register);
                self.set_link(double, heirs.find_map(|heir| self.link_to(double, heir)));
            }
        }
    }

    pub fn forget(&mut self, register: Register) {
        let (index, number) = (register.index(), register.number());
        if register == Register::ZERO {
            return;
        }
        if self.linked != 0 {
            self.unlink(register);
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
    fn assign(&mut self, target: Register, source: Register, addend: u64) {
        let index = target.index();
        if target != source {
            self.forget(target);
        }
        if self.linked != 0 {
            self.carry_links(target, source, addend);
        }
        let root = self.roots[source.index()];
        self.roots[index] = root;
        self.offsets[index] = self.offsets[source.index()].wrapping_add(addend);
        self.shared |= 1 << root;
        if target.number() <= root {
            self.reroot(root, index);
        }
    }

    fn carry_links(&mut self, target: Register, source: Register, addend: u64) {
        for double in members(self.linked) {
            let link = &mut self.links[double.index()];
            if link.source == target {
                *link = link.rebased(target, addend);
            }
        }
        let is_narrow = wrap(self.xlen, addend as i32 as u64) == wrap(self.xlen, addend);
        let link = self.link(source).filter(|_| is_narrow);
        let excess = |link: Link| link.excess.wrapping_add(addend as i32);
        self.set_link(target, link.map(|link| Link { excess: excess(link), ..link }));
    }

    /// Applies the instruction's own write; the effects of a callee are not part of it.
    pub fn apply(&mut self, instruction: Instruction, address: u32) {
        let Instruction { op, rs1, rs2, imm, .. } = instruction;
        let half_doubled = self.half_doubled.take();
        // Half of all woven code is stores, branches and jumps.
        if instruction.rd == Register::ZERO {
            return;
        }
        let Some(target) = instruction.writes() else { return };
        let plus = |source, addend: Option<u64>| Some((source, addend?));
        let folded = |fold: &dyn Fn(u64) -> u64| plus(Register::ZERO, self.constant(rs1).map(fold));
        let value = match op {
            Op::Lui => Some((Register::ZERO, imm as u64)),
            Op::Auipc => Some((Register::ZERO, u64::from(address).wrapping_add(imm as u64))),
            Op::Addi => Some((rs1, imm as u64)),
            Op::Add => plus(rs1, self.constant(rs2)).or(plus(rs2, self.constant(rs1))),
            Op::Sub => plus(rs1, self.constant(rs2).map(u64::wrapping_neg)),
            Op::Addiw => folded(&|value| (value as i32).wrapping_add(imm) as u64),
            Op::Slli => folded(&|value| value << imm),
            Op::Srli => folded(&|value| value >> imm),
            _ => None,
        };
        let link = match (self.layout, self.xlen, op, imm) {
            (Layout::Split, ..) => None,
            (_, Xlen::Rv32, Op::Slli, 1) => self.link_of_double(rs1, target),
            (_, Xlen::Rv64, Op::Slli, 33) => {
                self.half_doubled = self.link_of_double(rs1, target).map(|link| (target, link));
                None
            }
            (_, Xlen::Rv64, Op::Srli, 32) => half_doubled
                .filter(|&(half, link)| half == rs1 && link.source != target)
                .map(|(_, link)| link),
            _ => None,
        };
        match value {
            Some((source, addend)) => self.assign(target, source, addend),
            None => self.forget(target),
        }
        if link.is_some() {
            self.set_link(target, link);
        }
    }

    /// The link for twice `source`, in terms of a register that outlives a write to `target`.
    fn link_of_double(&self, source: Register, target: Register) -> Option<Link> {
        let mut anchors =
            [source].into_iter().chain(Register::all()).filter(|&each| each != target);
        anchors.find_map(|anchor| {
            Some(Link { source, excess: 0 }.rebased(anchor, self.difference(anchor, source)?))
        })
    }

    /// Keeps what `other` knows too. Returns whether anything was forgotten.
    pub fn meet(&mut self, other: &Self) -> bool {
        let (linked, half_doubled) = (self.linked, self.half_doubled);
        self.half_doubled = half_doubled.filter(|_| half_doubled == other.half_doubled);
        for double in members(linked) {
            let common = |source: Register| {
                let theirs = other.link_to(double, source)?;
                self.link_to(double, source).filter(|ours| ours.excess == theirs.excess)
            };
            let mut sources = Register::all().filter(|&source| source != double);
            let link =
                common(self.links[double.index()].source).or_else(|| sources.find_map(common));
            self.set_link(double, link);
        }
        self.meet_groups(other) || self.linked != linked || self.half_doubled != half_doubled
    }

    fn meet_groups(&mut self, other: &Self) -> bool {
        if self.roots == other.roots && self.offsets == other.offsets {
            return false;
        }
        let old = self.clone();
        let key = |register: usize| {
            let disagreement = old.offsets[register].wrapping_sub(other.offsets[register]);
            (old.roots[register], other.roots[register], wrap(old.xlen, disagreement))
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
    use crate::access::PlainBytes;
    use fastrand::Rng;
    use memloom_riscv::Isa;
    use memloom_sim::Hart;

    const DISTANCE: u32 = 0x40_0000;

    #[derive(Clone)]
    struct State {
        facts: Facts,
        hart: Hart,
    }

    impl State {
        fn new(xlen: Xlen, random: &mut Rng) -> Self {
            let mut hart = Hart::new(Isa::of(xlen, None));
            Register::all().for_each(|register| hart.set(register, random.u64(..)));
            hart.set(Register::GP, DISTANCE.into());
            Self { facts: Facts::at_entry(xlen, Layout::Interleaved, DISTANCE), hart }
        }

        fn run_at_random(&mut self, random: &mut Rng, count: usize) {
            let ops = [Op::Addi, Op::Addi, Op::Add, Op::Sub, Op::Lui, Op::Xor, Op::Slli, Op::Slli];
            for _ in 0..count {
                let [rd, rs1, rs2] = [(); 3].map(|()| Register::from_field(random.u32(..9)));
                let steps = match (ops[random.usize(..ops.len())], self.facts.xlen) {
                    (Op::Slli, Xlen::Rv32) => vec![(Op::Slli, rs1, 1)],
                    (Op::Slli, Xlen::Rv64) => vec![(Op::Slli, rs1, 33), (Op::Srli, rd, 32)],
                    (op, _) => vec![(op, rs1, random.i32(-1..2))],
                };
                for (op, rs1, imm) in steps {
                    let instruction = Instruction::new(op, rd, rs1, rs2, imm);
                    self.facts.apply(instruction, self.hart.pc);
                    self.hart.execute(&mut PlainBytes::default(), instruction, 4).unwrap();
                }
            }
        }
    }

    #[test]
    fn a_meet_keeps_exactly_the_common_facts_and_the_simulator_confirms_them() {
        let random = &mut Rng::with_seed(1);
        let (mut differences, mut doubles) = (0, 0);
        for xlen in [Xlen::Rv32, Xlen::Rv64].repeat(1000) {
            let mut one = State::new(xlen, random);
            one.run_at_random(random, 8);
            let mut other = one.clone();
            one.run_at_random(random, 3);
            other.run_at_random(random, 3);
            let mut met = one.facts.clone();
            met.meet(&other.facts);
            let mut later = State { facts: met.clone(), hart: other.hart.clone() };
            later.run_at_random(random, 3);

            let registers = || Register::all().take(9);
            for (left, right) in registers().flat_map(|l| registers().map(move |r| (l, r))) {
                let common = |ask: &dyn Fn(&Facts) -> Option<u64>| {
                    let both = ask(&one.facts).filter(|&known| ask(&other.facts) == Some(known));
                    assert_eq!(ask(&met), both);
                };
                common(&|facts| facts.difference(left, right));
                if left != right {
                    common(&|facts| Some(facts.link_to(left, right)?.excess as u64));
                }
                for State { facts, hart } in [&one, &other, &later] {
                    if let Some(known) = facts.difference(left, right) {
                        assert_eq!(wrap(xlen, hart.get(right).wrapping_add(known)), hart.get(left));
                        differences += usize::from(left != right);
                    }
                    if let Some(twice @ Relation::TwicePlus(_)) = facts.relation(left, right) {
                        assert_eq!(twice.apply(hart.get(right)) as u32, hart.get(left) as u32);
                        doubles += 1;
                    }
                }
            }
        }
        assert!(differences > 10_000 && doubles > 3000, "only {differences} and {doubles} facts");
    }
}
