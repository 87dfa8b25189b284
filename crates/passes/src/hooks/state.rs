//! Keeps a policy's busiest variables in registers.
//!
//! A static variable whose address is never taken cannot be changed by the program's accesses, but
//! LLVM no longer knows that once the hook is inlined in another file. So each function gets a copy
//! from which inlined hooks read. Their writes go to both, so memory is right at every moment: for a
//! fault handler, after a `longjmp` or an exception, and in a debugger. The copy is read afresh
//! wherever other code may have run: behind a call, and an atomic or volatile access.

use super::report::Place;
use memloom_llvm::ir::{Block, Function, Global, Kind, Module, Opcode, Symbol, Value};
use memloom_plan::Plan;

/// More would push the program's own values out of their registers.
const VARIABLE_LIMIT: usize = 3;

/// The global variable whose own address this is, or that of the thread's copy.
fn variable(pointer: Value) -> Option<Global> {
    match pointer.kind() {
        Kind::Global(global) => Some(global),
        Kind::Call { callee, arguments }
            if callee.name().starts_with("llvm.threadlocal.address") =>
        {
            variable(arguments[0])
        }
        _ => None,
    }
}

/// The variable that an instruction loads or stores as a whole, in the ordinary way.
fn accessed(instruction: Value) -> Option<Global> {
    let (pointer, value) = match instruction.kind() {
        Kind::Load { is_volatile: false } => (instruction.operands()[0], instruction),
        Kind::Store { value, is_volatile: false } => (instruction.operands()[1], value),
        _ => return None,
    };
    let is_whole = |global: &Global| global.value_type() == value.type_of() && pointer != value;
    variable(pointer).filter(is_whole).filter(|_| !instruction.is_atomic())
}

/// Whether all that its file does with a symbol is to load and store it.
pub fn is_private(symbol: Symbol) -> bool {
    fn is_only_accessed<'a>(pointer: Value<'a>, global: Global<'a>) -> bool {
        pointer.users().all(|user| match variable(user) {
            Some(_) => user.is_call() && is_only_accessed(user, global),
            None => {
                accessed(user) == Some(global)
                    && user.operands().last() == Some(&pointer)
                    && (user.operands().len() == 1 || variable(user.operands()[0]) != Some(global))
            }
        })
    }
    variable(symbol.value()).is_some_and(|global| is_only_accessed(symbol.value(), global))
}

/// The private variables that these hooks read whenever they run. A guarded hook starts by
/// reading only its flag, so it has none.
pub fn hot_variables(module: &Module, plan: &Plan, hooks: &[String]) -> Vec<String> {
    let entries = hooks.iter().filter_map(|hook| module.function(hook)?.blocks().next());
    let loads = entries
        .flat_map(Block::instructions)
        .filter(|each| each.opcode() == Some(Opcode::LLVMLoad));
    let mut hot = Vec::new();
    for name in loads.filter_map(accessed).map(|global| global.value().name()) {
        let is_private =
            plan.policies.iter().any(|policy| policy.private_variables.contains(&name));
        if is_private && !hot.contains(&name) && hot.len() < VARIABLE_LIMIT {
            hot.push(name);
        }
    }
    hot
}

fn lets_other_code_run(instruction: Value) -> bool {
    // An intrinsic calls nothing that is hooked.
    instruction.is_call() && !instruction.called_function().is_some_and(Function::is_intrinsic)
        || instruction.is_volatile()
        || instruction.is_atomic()
        || instruction.opcode() == Some(Opcode::LLVMFence)
        || instruction.callee().is_some_and(|callee| callee.name() == "llvm.eh.sjlj.setjmp")
}

/// Leaves local variables for `mem2reg`, and loads of which most are dead.
pub fn read_from_registers<'a>(module: &'a Module, function: Function<'a>, variables: &[String]) {
    let all: Vec<Value> = function.instructions().collect();
    let Some(&start) = all.first() else { return };
    let mut refreshes = vec![start];
    for &instruction in all.iter().filter(|&&each| lets_other_code_run(each)) {
        let successors = instruction.block().map(Block::successors).unwrap_or_default();
        match instruction.next() {
            Some(next) => refreshes.push(next),
            None => refreshes.extend(successors.into_iter().filter_map(Block::first_place)),
        }
    }
    let mut replaced = Vec::new();
    for global in variables.iter().filter_map(|name| module.global(name)) {
        let of = global.value_type();
        let accesses: Vec<Value> =
            all.iter().copied().filter(|&each| accessed(each) == Some(global)).collect();
        let Some(alignment) = accesses.iter().filter_map(|each| each.alignment()).min() else {
            continue;
        };
        let copy = module.build_before(start).allocate(of);
        for &next in &refreshes {
            let place = Place::before(module, next);
            let current = place.builder().load(of, place.address_of(global), alignment);
            place.builder().store(current, copy, alignment);
        }
        for access in accesses {
            let builder = module.build_before(access);
            match access.kind() {
                Kind::Store { value, .. } => _ = builder.store(value, copy, alignment),
                _ => replaced.push((access, builder.load(of, copy, alignment))),
            }
        }
    }
    for (load, from_copy) in replaced {
        load.replace_uses_with(from_copy);
        load.erase();
    }
}
