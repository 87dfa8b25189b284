//! Moves the last step of a value's computation back to its call.
//!
//! The machine optimiser hoists it out of loops. Each call then has a value of its own that lives
//! across all the others, and must still copy that to the register. A step that takes one cycle and
//! one register costs no more than the copy, and leaves only what the calls have in common.

use super::Registers;
use memloom_llvm::machine::{Function, Instruction, Operand, Register};

/// By the start of LLVM's names.
const STEPS: [&str; 14] = [
    "ADDI", "XORI", "ORI", "ADDXri", "SUBXri", "EORXri", "ORRXri", "ADD64ri", "SUB64ri", "XOR64ri",
    "OR64ri", "LEA64r", "INC64r", "DEC64r",
];

pub fn recompute(function: &Function, registers: &Registers) {
    let context = registers.context.register;
    let copies = function.readers(context).into_iter().filter(|reader| reader.facts().is_call);
    for call in copies {
        // The token's copy may lie between. The call clobbers any flags that the step does.
        let mut before = std::iter::successors(call.previous(), |each| each.previous()).take(2);
        let Some((copy, value)) = before.find_map(|each| Some((each, copied_to(each, context)?)))
        else {
            continue;
        };
        let origin = std::iter::successors(function.definition(value), |each| {
            let source = each.facts().is_copy.then(|| each.operands()[1].register())??;
            function.definition(source)
        });
        let Some(step) = origin.last().filter(|&it| it.block() != call.block() && is_cheap(it))
        else {
            continue;
        };
        let Some(class) = step.operands()[0].register().and_then(|it| function.class_of(it)) else {
            continue;
        };
        let result = function.new_register(class);
        let again = step.repeat_before(copy);
        again.set_register(0, result);
        sources(step).into_iter().for_each(|source| function.forget_last_uses(source));
        copy.set_register(1, result);
        super::passing::remove_unused(function, vec![value]);
    }
}

fn copied_to(instruction: Instruction, wanted: Register) -> Option<Register> {
    instruction.facts().is_copy.then_some(())?;
    let [to, from] = instruction.operands()[..] else { return None };
    from.register().filter(|from| from.is_virtual() && to.register() == Some(wanted))
}

fn sources(instruction: Instruction) -> Vec<Register> {
    let read = |operand| match operand {
        Operand::Virtual { register, is_definition: false }
        | Operand::Register { register, is_definition: false } => Some(register),
        _ => None,
    };
    let mut all: Vec<Register> = instruction.operands().into_iter().filter_map(read).collect();
    all.dedup();
    all
}

fn is_cheap(step: Instruction) -> bool {
    STEPS.iter().any(|name| step.opcode_name().starts_with(name))
        && matches!(sources(step)[..], [source] if source.is_virtual())
}
