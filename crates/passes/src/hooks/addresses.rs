//! Computes each address next to the hook that takes it.
//!
//! The optimiser moves `base + 8` out of loops and shares it between blocks, since code generation
//! folds it back into each load and store. A hook needs the sum itself, which would then take a
//! register, or a place on the stack, all the way.

use memloom_llvm::ir::{Function, Module, Opcode, Value};

/// What a load or a store reaches.
fn target(instruction: Value) -> Option<Value> {
    let is_access = matches!(instruction.opcode(), Some(Opcode::LLVMLoad | Opcode::LLVMStore));
    is_access.then(|| instruction.operands().pop())?
}

pub fn compute_where_used<'a>(module: &'a Module, function: Function<'a>) {
    for address in function.instructions().collect::<Vec<_>>() {
        let Some(offset) = address.offset().filter(|it| it.terms.is_empty()) else { continue };
        let users: Vec<Value> = address.users().collect();
        if !users.iter().any(|&user| target(user) == Some(address)) {
            continue;
        }
        let (base, bytes) = (address.operands()[0], offset.constant as u64);
        for user in users {
            let is_elsewhere = user.block() != address.block();
            if is_elsewhere && user.opcode() != Some(Opcode::LLVMPHI) {
                let bytes = module.word_type().integer(bytes);
                let again = module.build_before(user).offset(base, bytes);
                let operands = user.operands().into_iter().enumerate();
                let uses = operands.filter(|&(_, operand)| operand == address);
                uses.for_each(|(index, _)| user.set_operand(index, again));
            }
        }
        if address.users().next().is_none() {
            address.erase();
        }
    }
}
