//! Keeps a policy's busiest variables in registers.
//!
//! A static variable whose address is never taken cannot be changed by the program's accesses, but
//! LLVM no longer knows that once the hook is inlined in another file. So each function works on a
//! copy, which goes back to memory before other code may run (at a call, a return, and an atomic
//! or volatile access) and is read afresh behind that. It also goes back once in each round of a
//! loop, so a signal handler finds memory at most one round behind.

use super::place::Place;
use super::write_backs::{self, Event};
use memloom_llvm::ir::{Block, Function, Global, Kind, Module, Opcode, Shape, Symbol, Type, Value};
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

fn is_float(of: Type) -> bool {
    match of.shape() {
        Shape::Vector { element, .. } => is_float(element),
        shape => shape == Shape::Float,
    }
}

fn lets_other_code_run(instruction: Value) -> bool {
    // A few intrinsics transfer control, and most on floating point may become calls of the
    // program's own mathematical library.
    let stays_here = |callee: Function| {
        let name = callee.value().name();
        let is_mathematical =
            instruction.arguments().first().is_some_and(|it| is_float(it.type_of()))
                && !["llvm.fmuladd.", "llvm.fabs."].iter().any(|start| name.starts_with(start));
        callee.is_intrinsic()
            && !(is_mathematical || name.contains("trap") || name.starts_with("llvm.eh."))
    };
    instruction.is_call() && !instruction.called_function().is_some_and(stays_here)
        || instruction.is_volatile()
        || instruction.is_atomic()
        || matches!(instruction.opcode(), Some(Opcode::LLVMFence | Opcode::LLVMFRem))
}

/// Leaves local variables for `mem2reg`, and loads of which most are dead.
pub fn keep_in_registers<'a>(module: &'a Module, function: Function<'a>, variables: &[String]) {
    for global in variables.iter().filter_map(|name| module.global(name)) {
        keep_in_register(module, function, global);
    }
}

fn keep_in_register<'a>(module: &'a Module, function: Function<'a>, global: Global<'a>) {
    let (of, all) = (global.value_type(), function.instructions().collect::<Vec<_>>());
    let accesses = || all.iter().copied().filter(|&each| accessed(each) == Some(global));
    let Some(alignment) = accesses().filter_map(Value::alignment).min() else { return };
    let (stores, loads): (Vec<Value>, Vec<Value>) =
        accesses().partition(|each| each.opcode() == Some(Opcode::LLVMStore));
    let mut refreshes = vec![all[0]];
    for &instruction in all.iter().filter(|&&each| lets_other_code_run(each)) {
        let successors = || instruction.block().into_iter().flat_map(Block::successors);
        match instruction.next() {
            Some(next) => refreshes.push(next),
            None => refreshes.extend(successors().filter_map(Block::first_place)),
        }
    }
    let write_backs = write_backs::places(function, |each| match each.opcode() {
        Some(Opcode::LLVMStore) if accessed(each) == Some(global) => Some(Event::Store),
        _ => lets_other_code_run(each).then_some(Event::OtherCode),
    });
    let write_backs = all.iter().copied().filter(|each| write_backs.contains(each)).collect();

    let copy = module.build_before(all[0]).allocate(of);
    for (places, is_refresh) in [(refreshes, true), (write_backs, false)] {
        for next in places {
            let place = Place::before(module, next);
            let (builder, own) = (place.builder(), place.address_of(global));
            let (to, from) = if is_refresh { (copy, own) } else { (own, copy) };
            builder.store(builder.load(of, from, alignment), to, alignment);
        }
    }
    loads.into_iter().for_each(|load| load.set_operand(0, copy));
    stores.into_iter().for_each(|store| store.set_operand(1, copy));
}
