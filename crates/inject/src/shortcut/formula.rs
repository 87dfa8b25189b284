//! The conditions of a shortcut, in the form that is quickest to test.
//!
//! The runs for the bits of a cell compute alike, so their terms are sorted into batches of one
//! operation, and each batch is a tight loop.

use super::terms::{Condition, Id, Term, Terms};
use memloom_riscv::Op;
use memloom_sim::Machine;
use memloom_sim::arithmetic::{branches, compute};

#[derive(Clone, Copy)]
struct Operands {
    left: Id,
    right: Id,
    immediate: i32,
}

/// Its results have consecutive ids.
enum Batch {
    Alone(Term),
    Alike(Op, Box<[Operands]>),
}

pub(super) struct Formula {
    /// One for each term. The constants come first, and are filled in for good.
    values: Vec<u64>,
    constants: usize,
    batches: Vec<Batch>,
    /// Pairs that must be equal.
    equations: Vec<[Id; 2]>,
    other_conditions: Vec<Condition>,
}

fn operands(term: Term) -> Option<[Id; 2]> {
    match term {
        Term::Load { address, .. } => Some([address; 2]),
        Term::Compute { left, right, .. } => Some([left, right]),
        Term::Constant(_) | Term::Register(_) => None,
    }
}

/// Those that the roots depend on, each behind its operands.
fn in_order(all: &[Term], roots: impl Iterator<Item = Id>) -> Vec<usize> {
    let mut is_needed = vec![false; all.len()];
    roots.for_each(|id| is_needed[id as usize] = true);
    for (id, &term) in all.iter().enumerate().rev() {
        let needed = operands(term).filter(|_| is_needed[id]).into_iter().flatten();
        needed.for_each(|operand| is_needed[operand as usize] = true);
    }
    let mut ranks: Vec<(u32, usize)> = Vec::with_capacity(all.len());
    for &term in all {
        let depth = operands(term).into_iter().flatten().map(|id| ranks[id as usize].0).max();
        ranks.push(match term {
            Term::Constant(_) => (0, 0),
            Term::Compute { op, .. } => (depth.unwrap_or(0) + 1, op as usize + 1),
            _ => (depth.unwrap_or(0) + 1, 0),
        });
    }
    let mut ids = Vec::from_iter((0..all.len()).filter(|&id| is_needed[id]));
    ids.sort_by_key(|&id| ranks[id]);
    ids
}

impl Formula {
    /// It also computes the `wanted` terms, which get their ids in it.
    pub fn new<const WORD: u8>(terms: &Terms<WORD>, wanted: &mut [&mut Id]) -> Self {
        let compared = terms.conditions.iter().flat_map(|it| [it.left, it.right]);
        let ids = in_order(&terms.all, compared.chain(wanted.iter().map(|id| **id)));
        let mut new_ids = vec![0; terms.all.len()];
        ids.iter().zip(0..).for_each(|(&old, new)| new_ids[old] = new);
        let new = |id: Id| new_ids[id as usize];
        wanted.iter_mut().for_each(|id| **id = new(**id));

        let constants = ids.partition_point(|&id| matches!(terms.all[id], Term::Constant(_)));
        let variables = Vec::from_iter(ids[constants..].iter().map(|&id| terms.all[id]));
        let are_alike = |first: &Term, second: &Term| match (first, second) {
            (Term::Compute { op, .. }, Term::Compute { op: other, .. }) => op == other,
            _ => false,
        };
        let renumbered = |term: &Term| match *term {
            Term::Compute { left, right, immediate, .. } => {
                Some(Operands { left: new(left), right: new(right), immediate })
            }
            _ => None,
        };
        let batch = |alike: &[Term]| match alike[0] {
            Term::Compute { op, .. } => {
                Batch::Alike(op, alike.iter().filter_map(renumbered).collect())
            }
            Term::Load { address, bytes } => {
                Batch::Alone(Term::Load { address: new(address), bytes })
            }
            term => Batch::Alone(term),
        };
        let renumber =
            |it: &Condition| Condition { left: new(it.left), right: new(it.right), ..*it };
        let (equations, other_conditions): (Vec<_>, _) = (terms.conditions.iter().map(renumber))
            .partition(|it| matches!((it.op, it.is_taken), (Op::Beq, true) | (Op::Bne, false)));
        Self {
            values: ids.iter().map(|&id| terms.values[id]).collect(),
            constants,
            batches: variables.chunk_by(are_alike).map(batch).collect(),
            equations: equations.iter().map(|it| [it.left, it.right]).collect(),
            other_conditions,
        }
    }

    /// The values of its terms, if its conditions hold.
    #[inline]
    pub fn test<const WORD: u8>(&mut self, machine: &Machine) -> Option<&[u64]> {
        let (values, mut next) = (&mut self.values[..], self.constants);
        for batch in &self.batches {
            match *batch {
                Batch::Alone(term) => {
                    values[next] = term.evaluate::<WORD>(machine, values)?;
                    next += 1;
                }
                Batch::Alike(op, ref all) => with_constant_op!(op => for it in all {
                    let (left, right) = (values[it.left as usize], values[it.right as usize]);
                    values[next] = compute::<WORD>(op, left, right, it.immediate)?;
                    next += 1;
                }),
            }
        }
        let value = |id: Id| values[id as usize];
        let is_met = |it: &Condition| {
            branches::<WORD>(it.op, value(it.left), value(it.right)) == Some(it.is_taken)
        };
        (self.equations.iter().all(|&[left, right]| value(left) == value(right))
            && self.other_conditions.iter().all(is_met))
        .then_some(values)
    }
}
