//! Custom instructions: from a builtin or from fusion, to inline assembly.

mod emit;
mod fusion;
mod matching;
mod meaning;
mod pattern;
mod traps;

pub use emit::{CustomAccess, access_of, emit};
pub use meaning::survey;

use memloom_llvm::ir::{self, Module, Opcode};
use memloom_llvm::machine::{Function, Operand};
use memloom_plan::Plan;
use memloom_plan::instructions::{BUILTIN_PREFIX, Instruction, Type};

pub fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let Some(instructions) = &plan.instructions else { return Ok(()) };
    if instructions.is_emulated {
        traps::guard(module);
    }
    fusion::run(module, instructions);
    instructions.all.iter().try_for_each(|instruction| replace_builtin(module, instruction))
}

/// A meaning or the emulator that used an instruction would trap for ever.
fn is_program_code(function: ir::Function) -> bool {
    !function.is_declaration()
        && !function.has_attribute("naked")
        && !crate::policy::is_policy_code(function)
        && !function.value().name().starts_with("__memloom_")
}

fn replace_builtin(module: &Module, instruction: &Instruction) -> Result<(), String> {
    let name = format!("{BUILTIN_PREFIX}{}", instruction.function);
    let Some(builtin) = module.function(&name).map(|function| function.value()) else {
        return Ok(());
    };
    for call in builtin.users().collect::<Vec<_>>() {
        let arguments = call.arguments();
        if call.opcode() != Some(Opcode::LLVMCall)
            || call.callee() != Some(builtin)
            || arguments.contains(&builtin)
        {
            return Err(format!("`{name}` is an instruction, and has no address"));
        }
        match emit(&module.build_before(call), instruction, &arguments, traps::needs_order(call)) {
            Ok(result) if result.type_of() != call.type_of() => {
                call.error(&format!("`{name}` is declared with another type than in <memloom.h>"))
            }
            Ok(result) => call.replace_uses_with(result),
            Err(complaint) => call.error(&complaint),
        }
        call.erase();
    }
    Ok(())
}

/// On RV64 a 32-bit result comes with its sign extended, which LLVM cannot know of inline assembly.
pub fn after_selection(function: &Function, plan: &Plan) -> Result<(), String> {
    let Some(instructions) = &plan.instructions else { return Ok(()) };
    let Some((extend, copy)) = function.opcode("ADDIW").zip(function.opcode("COPY")) else {
        return Ok(());
    };
    let is_extended = |source| {
        let mut definition = function.definition(source)?;
        while definition.facts().is_copy {
            definition = function.definition(definition.operands()[1].register()?)?;
        }
        let name = definition.assembly()?.strip_prefix(".insn ")?.rsplit_once(emit::BEFORE_NAME)?.1;
        Some(matches!(instructions.named(name)?.meaning.result?, Type::Integer { bits: 32, .. }))
    };
    for extension in function.instructions().filter(|each| each.opcode() == extend) {
        if let [_, Operand::Virtual { register, .. }, Operand::Number(0)] = extension.operands()[..]
            && is_extended(register) == Some(true)
        {
            extension.remove_operand(2);
            extension.set_opcode(copy);
        }
    }
    Ok(())
}

pub fn before_emission(function: &Function, plan: &Plan) -> Result<(), String> {
    let is_emulated = plan.instructions.as_ref().is_some_and(|all| all.is_emulated);
    if is_emulated { traps::filter(function) } else { Ok(()) }
}
