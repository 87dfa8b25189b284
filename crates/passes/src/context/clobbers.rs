//! Finds a prologue or an epilogue that overwrites one of the context's registers.
//!
//! They are made after allocation, and some take a temporary register without asking whether it is
//! free. The machine verifier sees nothing wrong in that. The rule here is that what they write is
//! theirs: no other instruction may read it.

use super::{Named, Registers};
use memloom_llvm::machine::{Function, Instruction, Operand};
use rustc_hash::FxHashSet;

pub fn check(function: &Function, registers: &Registers) {
    for writer in function.instructions().filter(|&each| is_of_frame(each)) {
        for named in registers.all().into_iter().filter(|&named| touches(writer, named, true)) {
            if let Some(reader) = reader_behind(writer, named) {
                let message = format!(
                    "the code that sets up or takes down this function's frame overwrites {}, which the context needs there; name another context register",
                    named.name
                );
                return function.error(Some(reader), &message);
            }
        }
    }
}

fn is_of_frame(instruction: Instruction) -> bool {
    let facts = instruction.facts();
    facts.sets_up_frame || facts.destroys_frame
}

fn touches(instruction: Instruction, named: Named, as_definition: bool) -> bool {
    let function = instruction.function();
    instruction.operands().into_iter().enumerate().any(|(index, operand)| match operand {
        Operand::Register { register, is_definition } => {
            is_definition == as_definition
                && function.registers_overlap(register, named.register)
                && (is_definition || !instruction.is_undefined(index))
        }
        Operand::Clobbers(mask) => as_definition && mask.contains(named.register),
        _ => false,
    })
}

fn reader_behind<'a>(writer: Instruction<'a>, named: Named) -> Option<Instruction<'a>> {
    let mut seen = FxHashSet::default();
    let mut work = vec![(writer.block()?, writer.next())];
    'blocks: while let Some((block, first)) = work.pop() {
        for instruction in std::iter::successors(first, |each| each.next()) {
            let facts = instruction.facts();
            // A return may name the registers that were restored for it.
            let is_plain_return = facts.is_return && !facts.is_call;
            if facts.is_meta && !touches(instruction, named, true) || is_plain_return {
                continue;
            }
            if !facts.is_meta && !is_of_frame(instruction) && touches(instruction, named, false) {
                return Some(instruction);
            }
            if touches(instruction, named, true) {
                continue 'blocks;
            }
        }
        let unseen = block.successors().into_iter().filter(|&next| seen.insert(next));
        work.extend(unseen.map(|next| (next, next.instructions().first().copied())));
    }
    None
}
