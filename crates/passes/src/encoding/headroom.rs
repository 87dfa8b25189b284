//! Keeps a few registers from the allocator, so that the weaver seldom has to borrow one.
//!
//! Each stretch of code between calls gets a definition of them at its start and a use at its end,
//! and both go again after allocation. Reserving them by a target feature would be simpler, but
//! would refuse functions and inline assembly that name them.

use super::names::Names;
use memloom_codec::Encoding;
use memloom_llvm::machine::{Block, Function, Instruction, NewOperand, Operand};
use memloom_plan::Plan;
use memloom_riscv::Register;
use memloom_weaver::{RegisterSet, Target};

/// A load that overwrites its base needs two: one for the second address, one for the second cell.
const COUNT: usize = 2;
/// The caller-saved registers that the allocator would take last.
const CANDIDATES: [u32; 6] = [31, 30, 29, 28, 7, 6];

pub fn occupy(function: &Function, plan: &Plan) -> Result<(), String> {
    let Some(Encoding { target, codec, .. }) = plan.compiled_encoding() else { return Ok(()) };
    let names = Names::of(function)?;
    let blocks: Vec<_> =
        function.blocks().into_iter().map(|block| (block, block.instructions())).collect();
    let mut named = names.select(|register| function.is_reserved(register));
    for instruction in blocks.iter().flat_map(|(_, instructions)| instructions) {
        named |= registers_of(*instruction, names);
    }
    let for_routines = &target.routine_registers()[..codec.routine_register_count(target)];
    let (candidates, count): (Vec<Register>, _) = match codec.shares_routines {
        true => (for_routines.iter().map(|&each| each.into()).collect(), for_routines.len()),
        false => (CANDIDATES.map(Register::from_field).into(), COUNT),
    };
    let kept: Vec<_> =
        candidates.into_iter().filter(|&each| !named.contains(each.into())).take(count).collect();
    let occupy = |block: Block, first, behind| {
        for register in kept.iter().map(|&register| names.register(register)) {
            block.insert(
                Some(first),
                names.implicit_definition,
                &[NewOperand::Definition(register)],
                None,
            );
            block.insert(behind, names.fake_use, &[NewOperand::Use(register)], None);
        }
    };
    for (block, instructions) in blocks {
        let mut first = None;
        for instruction in instructions {
            let facts = instruction.facts();
            if facts.is_call || facts.is_terminator || facts.is_inline_assembly {
                first.take().inspect(|&first| occupy(block, first, Some(instruction)));
            } else if !facts.is_meta {
                first.get_or_insert(instruction);
            }
        }
        first.inspect(|&first| occupy(block, first, None));
    }
    Ok(())
}

/// Removes each definition whose only reader is a fake use, with that use.
pub fn release(function: &Function) -> Result<(), String> {
    let names = Names::of(function)?;
    for block in function.blocks() {
        let mut definitions: Vec<(RegisterSet, Instruction)> = Vec::new();
        for instruction in block.instructions() {
            if definitions.is_empty() && instruction.opcode() != names.implicit_definition {
                continue;
            }
            let registers = registers_of(instruction, names);
            let open = definitions.iter().position(|(defined, _)| *defined == registers);
            if let Some(open) = open.filter(|_| instruction.opcode() == names.fake_use) {
                definitions[open].1.remove();
                instruction.remove();
            }
            definitions.retain(|(defined, _)| (*defined & registers).is_empty());
            if instruction.opcode() == names.implicit_definition {
                definitions.push((registers, instruction));
            }
        }
    }
    Ok(())
}

fn registers_of(instruction: Instruction, names: &Names) -> RegisterSet {
    let registers = instruction.operands().into_iter().map(|operand| match operand {
        Operand::Register { register, .. } => names.overlapped(register),
        _ => RegisterSet::NONE,
    });
    registers.collect()
}
