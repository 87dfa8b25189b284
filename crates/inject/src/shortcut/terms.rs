//! Values as expressions in the machine's state at the time of the fault.
//!
//! A value is a term, exclusive-or a constant. The inverted bits start in the constant, and stay
//! there through every operation that is linear in bits. So under most codecs the runs for all bits
//! of a cell have the same terms, and need the same few conditions.

use memloom_riscv::{Op, Register};
use memloom_sim::arithmetic::{branches, compute};
use memloom_sim::{Machine, truncate};
use rustc_hash::{FxHashMap, FxHashSet};

/// An index into [`Terms::all`]. Zero is the constant zero.
pub(super) type Id = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Constant(u64),
    Register(Register),
    /// From memory as it is before the fault.
    Load {
        address: Id,
        bytes: u8,
    },
    Compute {
        op: Op,
        left: Id,
        right: Id,
        immediate: i32,
    },
}

impl Term {
    /// `None` for a load from outside RAM.
    #[inline(always)]
    pub fn evaluate<const WORD: u8>(self, machine: &Machine, values: &[u64]) -> Option<u64> {
        match self {
            Self::Constant(value) => Some(value),
            Self::Register(register) => Some(machine.hart().get(register)),
            Self::Load { address, bytes } => {
                machine.ram.load(values[address as usize].try_into().ok()?, bytes)
            }
            Self::Compute { op, left, right, immediate } => {
                compute::<WORD>(op, values[left as usize], values[right as usize], immediate)
            }
        }
    }
}

/// That a branch on two terms goes one way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Condition {
    pub op: Op,
    pub left: Id,
    pub right: Id,
    pub is_taken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Value {
    pub term: Id,
    pub xor: u64,
    /// The constant depends on the fault. This only chooses between two sound conditions.
    pub is_tainted: bool,
}

impl Value {
    pub fn constant(xor: u64) -> Self {
        Self { term: 0, xor, is_tainted: false }
    }

    pub fn of(term: Id) -> Self {
        Self { term, xor: 0, is_tainted: false }
    }
}

pub(super) struct Terms<'a, const WORD: u8> {
    pub machine: &'a Machine,
    pub all: Vec<Term>,
    /// What each is in `machine`.
    pub values: Vec<u64>,
    /// The bits that each can have set in any machine.
    possible: Vec<u64>,
    ids: FxHashMap<Term, Id>,
    /// All hold in `machine`.
    pub conditions: FxHashSet<Condition>,
}

/// Whether `op(a ^ b, k)` is `op(a, k) ^ op(b, k)`, because it only moves, copies and clears bits.
fn is_linear(op: Op) -> bool {
    use Op::*;
    matches!(op, And | Andi | Sll | Slli | Srl | Srli | Sra | Srai | Rol | Ror | Rori | ZextH)
        || matches!(op, SextB | SextH | Slliw | Srliw | Sraiw | Sllw | Srlw | Sraw | Roriw)
}

impl<'a, const WORD: u8> Terms<'a, WORD> {
    const ONES: u64 = u64::MAX >> (64 - 8 * WORD);

    pub fn new(machine: &'a Machine) -> Self {
        let (ids, conditions) =
            (FxHashMap::from_iter([(Term::Constant(0), 0)]), FxHashSet::default());
        Self {
            machine,
            all: vec![Term::Constant(0)],
            values: vec![0],
            possible: vec![0],
            ids,
            conditions,
        }
    }

    pub fn add(&mut self, term: Term, possible: u64) -> Option<Id> {
        if let Some(&id) = self.ids.get(&term) {
            return Some(id);
        }
        self.values.push(term.evaluate::<WORD>(self.machine, &self.values)?);
        self.possible.push(possible & Self::ONES);
        self.ids.insert(term, self.all.len() as Id);
        self.all.push(term);
        Some(self.all.len() as Id - 1)
    }

    pub fn concrete(&self, value: Value) -> u64 {
        self.values[value.term as usize] ^ value.xor
    }

    /// One term for the whole of a value.
    pub fn term(&mut self, value: Value) -> Option<Id> {
        if value.xor == 0 {
            return Some(value.term);
        }
        let constant = self.add(Term::Constant(value.xor), value.xor)?;
        Some(self.xor(Value::of(value.term), Value::of(constant))?.term)
    }

    pub fn xor(&mut self, left: Value, right: Value) -> Option<Value> {
        let (low, high) = (left.term.min(right.term), left.term.max(right.term));
        let term = match low {
            0 => high,
            _ if low == high => 0,
            _ => self.add(
                Term::Compute { op: Op::Xor, left: low, right: high, immediate: 0 },
                self.possible[low as usize] | self.possible[high as usize],
            )?,
        };
        Some(Value {
            term,
            xor: left.xor ^ right.xor,
            is_tainted: left.is_tainted || right.is_tainted,
        })
    }

    pub fn low_bytes(&mut self, value: Value, bytes: u8) -> Option<Value> {
        self.compute(Op::And, value, Value::constant(truncate(Self::ONES, bytes)), 0)
    }

    fn bits_of(&self, value: Value) -> u64 {
        self.possible[value.term as usize] | value.xor
    }

    /// `None` if `op` is no arithmetic.
    #[inline(always)]
    pub fn compute(&mut self, op: Op, left: Value, right: Value, immediate: i32) -> Option<Value> {
        match left.term | right.term {
            0 => compute::<WORD>(op, left.xor, right.xor, immediate).map(Value::constant),
            _ => self.compute_term(op, left, right, immediate),
        }
    }

    fn compute_term(&mut self, op: Op, left: Value, right: Value, immediate: i32) -> Option<Value> {
        let apply = |left: u64| compute::<WORD>(op, left, right.xor, immediate);
        let operand = Value::constant(immediate as u64 & Self::ONES);
        let are_disjoint = self.bits_of(left) & self.bits_of(right) == 0;
        match op {
            Op::Addi if immediate == 0 => Some(left),
            Op::Xori => self.xor(left, operand),
            Op::Ori => self.compute(Op::Or, left, operand, 0),
            Op::Xor => self.xor(left, right),
            Op::Or | Op::Add if are_disjoint => self.xor(left, right),
            Op::Or | Op::And if left.term == 0 => self.compute(op, right, left, 0),
            Op::And if right.term == 0 && self.bits_of(left) & !right.xor == 0 => Some(left),
            Op::Or if right.term == 0 => {
                let rest =
                    self.compute(Op::And, left, Value::constant(!right.xor & Self::ONES), 0)?;
                self.xor(rest, right)
            }
            _ if is_linear(op) && right.term == 0 => {
                let term =
                    Term::Compute { op, left: left.term, right: self.term(right)?, immediate };
                let term = self.add(term, apply(self.possible[left.term as usize])?)?;
                Some(Value { term, xor: apply(left.xor)?, ..left })
            }
            _ => {
                let (left, right) = (self.term(left)?, self.term(right)?);
                self.add(Term::Compute { op, left, right, immediate }, u64::MAX).map(Value::of)
            }
        }
    }

    /// Makes it a condition that a value is what it is now, and returns that.
    pub fn pin(&mut self, value: Value) -> Option<u64> {
        if value.term != 0 {
            let right = self.term(Value::constant(self.values[value.term as usize]))?;
            self.conditions.insert(Condition {
                op: Op::Beq,
                left: value.term,
                right,
                is_taken: true,
            });
        }
        Some(self.concrete(value))
    }

    /// Makes it a condition that a branch goes as it does now, and returns whether it is taken.
    pub fn branch(&mut self, op: Op, left: Value, right: Value) -> Option<bool> {
        let is_taken = branches::<WORD>(op, self.concrete(left), self.concrete(right))?;
        if matches!(op, Op::Beq | Op::Bne) && (left.is_tainted || right.is_tainted) {
            // That the cells were a codeword says the same for every bit.
            let difference = self.xor(left, right)?;
            self.pin(difference)?;
        } else if left.term != 0 || right.term != 0 {
            let (left, right) = (self.term(left)?, self.term(right)?);
            self.conditions.insert(Condition { op, left, right, is_taken });
        }
        Some(is_taken)
    }
}
