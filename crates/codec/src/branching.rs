//! Turns a routine with several paths, or a loop, into a sequence.
//!
//! The instructions that some sample ran are copied in their order, with a temporary for each
//! register. A branch to code that no sample ran becomes a check. A routine that calls, or that
//! keeps values on the stack, yields no sequence.

use crate::extract::{Executed, Place, is_movable};
use crate::simplify::{Code, Template};
use memloom_riscv::{Format, Instruction, Op, Register};
use memloom_weaver::{Role, Sequence, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const ZERO: Register = Register::ZERO;
/// Stands for the end of the routine.
const END: u32 = u32::MAX;

/// An instruction that some sample ran.
struct Node {
    executed: Executed,
    successors: BTreeSet<u32>,
    samples: usize,
}

struct Copier<'a> {
    nodes: &'a BTreeMap<u32, Node>,
    data: &'a Range<u32>,
    /// By temporary.
    registers: Vec<Register>,
    code: Code,
    /// The index of each branch, and the pc that it leads to.
    branches: Vec<(usize, u32)>,
    /// The instructions whose immediate an anchor has taken over.
    completed: BTreeSet<u32>,
}

pub fn sequence(paths: &[Vec<Executed>], data: &Range<u32>, access: Op) -> Option<Sequence<Op>> {
    let nodes = graph(paths);
    // The audit believes no access that its few trials do not reach.
    let is_usual =
        |node: &Node| node.executed.place.is_none() || 10 * node.samples >= 9 * paths.len();
    if nodes.keys().next() != Some(&paths.first()?.first()?.pc) || !nodes.values().all(is_usual) {
        return None;
    }
    let mut copier = Copier {
        nodes: &nodes,
        data,
        registers: Vec::new(),
        code: Code::new(),
        branches: Vec::new(),
        completed: BTreeSet::new(),
    };
    let is_load = access.format() == Format::Indexed;
    let inputs = [
        (Register::A0, Role::Address, Value::Base),
        (Register::A2, Role::Address, Value::SecondBase),
    ];
    for (register, role, source) in
        inputs.into_iter().chain((!is_load).then_some((Register::A1, Role::Compute, Value::Data)))
    {
        let result = copier.value(register);
        copier.code.push((
            role,
            Template { op: Op::Addi, result, sources: [Some(source), None], immediate: 0 },
        ));
    }
    let mut starts = BTreeMap::new();
    for (&pc, node) in &nodes {
        starts.insert(pc, copier.code.len());
        copier.copy(node)?;
    }
    starts.insert(END, copier.code.len());
    let Copier { mut code, branches, .. } = copier;
    for (index, target) in branches {
        code[index].1.immediate = *starts.get(&target)? as i32;
    }
    let sequence = Sequence {
        code,
        result: is_load.then_some(0),
        suits_plain_objects: false,
        needs_indivisibility: false,
        is_repeatable: false,
    };
    (sequence.has_branches() && !stores_before_check(&sequence.code)).then_some(sequence)
}

fn graph(paths: &[Vec<Executed>]) -> BTreeMap<u32, Node> {
    let mut nodes = BTreeMap::new();
    let mut last_sample = BTreeMap::new();
    for (sample, path) in paths.iter().enumerate() {
        for (index, &executed) in path.iter().enumerate() {
            let node = nodes.entry(executed.pc).or_insert(Node {
                executed,
                successors: BTreeSet::new(),
                samples: 0,
            });
            node.successors.insert(if index + 1 == path.len() { END } else { executed.next_pc });
            node.samples += usize::from(last_sample.insert(executed.pc, sample) != Some(sample));
        }
    }
    nodes
}

impl Copier<'_> {
    fn value(&mut self, register: Register) -> Option<Value> {
        match register {
            ZERO | Register::GP => return Some(Value::Fixed(register.into())),
            _ if !self.registers.contains(&register) => self.registers.push(register),
            _ => {}
        }
        Some(Value::Temporary(self.registers.iter().position(|&each| each == register)? as u8))
    }

    /// Unless the copy gets there by itself.
    fn go_to(&mut self, from: u32, target: u32) {
        if self.nodes.range(from + 1..).next().map_or(END, |(&pc, _)| pc) != target {
            let result = self.value(ZERO);
            self.branches.push((self.code.len(), target));
            self.code.push((
                Role::Branch,
                Template { op: Op::Jal, result, sources: [None; 2], immediate: 0 },
            ));
        }
    }

    fn copy(&mut self, node: &Node) -> Option<()> {
        let Executed { pc, instruction, place, .. } = node.executed;
        let Instruction { op, rd, rs1, rs2, imm } = instruction;
        let (format, sp, ra) = (op.format(), Register::SP, Register::RA);
        // A frame that only serves the call of ml_fault.
        let is_frame = (op, rd, rs1) == (Op::Addi, sp, sp)
            || matches!(place, Some(Place::Stack(_))) && rs1 == sp && (rd == ra || rs2 == ra);
        let is_jump = (op, rd) == (Op::Jal, ZERO) || (op, rd, rs1) == (Op::Jalr, ZERO, ra);
        if is_frame {
            return Some(());
        } else if is_jump {
            self.go_to(pc, *node.successors.first().filter(|_| node.successors.len() == 1)?);
            return Some(());
        } else if instruction
            .reads()
            .chain(instruction.writes())
            .any(|each| each == sp || each == ra || each == Register::TP)
        {
            return None;
        }
        let sources = [(format.has_rs1(), rs1), (format.has_rs2(), rs2)]
            .map(|(is_present, register)| is_present.then(|| self.value(register)).flatten());
        let result = format.has_rd().then(|| self.value(rd)).flatten();
        let mut template = Template { op, result, sources, immediate: imm };
        match format {
            Format::Branch => return self.branch(node, template),
            _ if op == Op::Auipc => return self.anchor(node, template),
            _ if !is_movable(op) => return None,
            _ => {}
        }
        if self.completed.contains(&pc) {
            template.immediate = 0;
        }
        self.code.push((Role::Compute, template));
        Some(())
    }

    fn branch(&mut self, node: &Node, template: Template) -> Option<()> {
        let Executed { pc, instruction, .. } = node.executed;
        let target = pc.wrapping_add_signed(instruction.imm);
        if node.successors.len() > 1 {
            self.branches.push((self.code.len(), target));
            self.code.push((Role::Branch, template));
        } else if node.successors.contains(&target) {
            self.code
                .push((Role::Check, Template { op: template.op.opposite_branch()?, ..template }));
            self.go_to(pc, target);
        } else {
            self.code.push((Role::Check, template));
        }
        Some(())
    }

    /// An `auipc` becomes the whole address, if all that reads it adds the same lower part.
    fn anchor(&mut self, node: &Node, template: Template) -> Option<()> {
        let Executed { pc, instruction: upper, .. } = node.executed;
        let (mut work, mut seen) = (Vec::from_iter(&node.successors), BTreeSet::new());
        let mut lower = None;
        while let Some(&next) = work.pop() {
            let Some(later) = self.nodes.get(&next).filter(|_| seen.insert(next)) else { continue };
            let user = later.executed.instruction;
            if user.reads().any(|register| register == upper.rd) {
                let takes_lower =
                    (user.op == Op::Addi || user.op.memory().is_some()) && user.rs2 != upper.rd;
                (takes_lower
                    && *lower.get_or_insert(user.imm) == user.imm
                    && self.completed.insert(next))
                .then_some(())?;
            }
            work.extend(later.successors.iter().filter(|_| user.writes() != Some(upper.rd)));
        }
        let address = pc.wrapping_add_signed(upper.imm).wrapping_add_signed(lower?);
        // A user that came earlier in the code is already copied.
        let is_in_time = self.completed.range(..pc).all(|earlier| !seen.contains(earlier));
        let offset =
            (is_in_time && self.data.contains(&address)).then(|| address - self.data.start)?;
        self.code
            .push((Role::Anchor, Template { op: Op::Addi, immediate: offset as i32, ..template }));
        Some(())
    }
}

fn stores_before_check(code: &Code) -> bool {
    let mut work: Vec<usize> =
        (0..code.len()).filter(|&at| code[at].1.op.format() == Format::Store).collect();
    let mut seen = vec![false; code.len()];
    while let Some(at) = work.pop() {
        let Some((role, each)) = code.get(at).filter(|_| !std::mem::replace(&mut seen[at], true))
        else {
            continue;
        };
        match role {
            Role::Check => return true,
            Role::Branch => work.push(each.immediate as usize),
            _ => {}
        }
        work.extend((each.op != Op::Jal).then_some(at + 1));
    }
    false
}
