//! Hooks at the IR level: calls at each access of the optimised program, which are then inlined.
//!
//! This runs on the final IR, so the optimiser has neither seen the hooks nor can add an access
//! behind their back, and under LTO it runs once, in the linker.

mod accesses;
mod addresses;
mod atomics;
mod custom;
pub mod guard;
mod lanes;
mod pieces;
mod place;
mod ranges;
mod report;
pub mod state;
mod variadic;
mod write_backs;

use crate::policy;
use memloom_llvm::ir::{Block, Function, Linkage, Module, Opcode, Value};
use memloom_plan::Plan;
use memloom_plan::hooks::Level;
use report::{Hook, Reporter};

/// Above this many instructions, a copy at each access costs more in cache misses than a call.
const INLINING_LIMIT: usize = 100;

/// The optimiser would hand the program's own zeroing of a new block to the C library.
pub fn before_optimisation(module: &Module, plan: &Plan) {
    if plan.hooks.as_ref().is_some_and(|hooks| hooks.level == Level::Ir) {
        let defined = module.functions().filter(|function| !function.is_declaration());
        defined.for_each(|function| function.set_text_attribute("no-builtin-calloc", ""));
    }
}

pub fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let Some(hooks) = plan.hooks.as_ref().filter(|hooks| hooks.level == Level::Ir) else {
        return Ok(());
    };
    policy::import(module, plan)?;
    let hooks = Hook::all(module, hooks)?;
    // A hook may look at the program's memory through any type, and keeps its place before a store.
    let bodies = hooks.iter().flat_map(|hook| hook.function.instructions());
    bodies.for_each(|instruction| instruction.remove_metadata("tbaa"));
    let name = |function: Function| function.value().name();
    let inlined = hooks.iter().map(|hook| hook.function).filter(|&hook| is_worth_inlining(hook));
    let inlined: Vec<String> = inlined.map(name).collect();
    let variables = state::hot_variables(module, plan, &inlined);
    let functions = hooked_functions(module);
    let optimised = functions.iter().filter(|function| !function.has_attribute("optnone"));
    let optimised = optimised.copied().map(name).filter(|name| !name.is_empty());
    let optimised: Vec<String> = optimised.collect();

    let takes_addresses = hooks.iter().any(Hook::takes_address);
    let mut reporter = Reporter::new(module, hooks);
    for function in functions {
        accesses::report_all(&mut reporter, function, plan.platform);
    }
    guard::release_at_jumps(module);
    forget_effects(module);
    inlined.iter().for_each(|hook| module.inline_calls_to(hook));
    for name in &optimised {
        module.function(name).inspect(|&it| state::keep_in_registers(module, it, &variables));
        module.run_passes_on(name, "mem2reg,instsimplify,early-cse,adce")?;
        if takes_addresses {
            module.function(name).inspect(|&it| addresses::compute_where_used(module, it));
        }
    }
    module.run_passes("globaldce")
}

/// At either level. The second attribute is `ML_UNHOOKED`.
pub fn is_left_alone(function: Function) -> bool {
    ["naked", "disable_sanitizer_instrumentation"].iter().any(|name| function.has_attribute(name))
}

/// Leaves out the helpers of a program's own `memcpy` and its like, which would report its bytes again.
fn hooked_functions(module: &Module) -> Vec<Function<'_>> {
    fn hooked_callees(caller: Function<'_>) -> impl Iterator<Item = (Value<'_>, Function<'_>)> {
        let calls = caller.instructions().filter(|each| each.is_call());
        calls.filter_map(|call| Some((call, call.called_function().filter(|&it| is_hooked(it))?)))
    }
    let mut reported: Vec<Function> =
        module.functions().filter(|&each| is_reported_at_calls(each)).collect();
    let only_serves = |helper: Function, reported: &[Function]| {
        let mut callers = helper.value().users().map(|user| user.block().map(Block::function));
        helper.symbol().is_local()
            && !helper.has_address_taken()
            && callers.all(|caller| caller.is_some_and(|it| it == helper || reported.contains(&it)))
    };
    loop {
        let calls = reported.iter().flat_map(|&each| hooked_callees(each));
        let calls: Vec<_> = calls.filter(|(_, callee)| !reported.contains(callee)).collect();
        if let Some(&(_, helper)) = calls.iter().find(|(_, it)| only_serves(*it, &reported)) {
            reported.push(helper);
            continue;
        }
        for (call, callee) in calls {
            call.warn(&format!(
                "hooks report this function's bytes at its calls, and `{}` may report them again; mark that ML_UNHOOKED, or give this function a static copy",
                callee.value().name()
            ));
        }
        return module.functions().filter(|it| is_hooked(*it) && !reported.contains(it)).collect();
    }
}

fn is_reported_at_calls(function: Function) -> bool {
    ranges::is_reported_at_calls(function) || atomics::is_reported_at_calls(function)
}

fn is_hooked(function: Function) -> bool {
    let name = function.value().name();
    let is_exempt = is_left_alone(function)
        || policy::is_policy_code(function)
        || name.starts_with("__memloom_")
        || name == "ml_on_fault"
        || is_arithmetic_routine(&name)
        || is_reported_at_calls(function)
        // It runs before the hooks' own relocations are done.
        || function.is_resolver();
    let is_copy = function.symbol().linkage() == Linkage::AvailableExternally;
    !(function.is_declaration() || is_copy || is_exempt)
}

/// Such as `__udivdi3`. Code generation calls these from anywhere, also from within a hook.
fn is_arithmetic_routine(name: &str) -> bool {
    let modes = ["si", "di", "ti", "hf", "sf", "df", "xf", "tf"];
    let is_conversion = name.starts_with("__fix") || name.starts_with("__float");
    let stem = if is_conversion { Some(name) } else { name.strip_suffix(['2', '3', '4']) };
    name.starts_with("__") && stem.is_some_and(|stem| modes.iter().any(|mode| stem.ends_with(mode)))
}

/// Each copy of a local variable would take its own room in an unoptimised frame.
fn is_worth_inlining(hook: Function) -> bool {
    let has_locals = hook.instructions().any(|each| each.opcode() == Some(Opcode::LLVMAlloca));
    hook.has_attribute("alwaysinline")
        || !(hook.has_attribute("noinline") || has_locals)
            && hook.instructions().count() <= INLINING_LIMIT
}

/// A function that was found or declared to leave memory alone may now run hooks.
fn forget_effects(module: &Module) {
    for function in module.functions().filter(|function| !function.is_intrinsic()) {
        function.remove_attribute("memory");
        for call in function.instructions().filter(|each| each.is_call()) {
            if call.called_assembly().is_none()
                && !call.called_function().is_some_and(Function::is_intrinsic)
            {
                call.remove_call_attribute("memory");
            }
        }
    }
}
