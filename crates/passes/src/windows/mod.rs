//! Register windows.
//!
//! Before the optimiser can blur an offset, `roots` finds the window pointers, `flatten` inlines and
//! unrolls until `places` knows the offset of each access, and `lower` turns the accesses into
//! `moves` of whole cells, which no pass can take for memory. `tidy` optimises the moves, then and
//! again before code generation. `machine` makes instructions of them, and `holders` has the rules
//! for banks of ordinary registers.

mod bytes;
mod flatten;
mod holders;
mod lower;
pub mod machine;
mod moves;
mod places;
mod refusal;
mod roots;
mod tidy;
mod variable;

use memloom_llvm::ir::{Function, Module};
use memloom_plan::Plan;
use memloom_plan::windows::Bank;
use rustc_hash::FxHashSet;

fn banks(plan: &Plan) -> &[Bank] {
    plan.windows.as_ref().map_or(&[], |windows| &windows.banks)
}

/// Handles do not last across LLVM's passes, so functions go by name.
fn named<'a>(module: &'a Module, name: &str) -> Function<'a> {
    module.function(name).expect("no pass here removes the function that it runs on")
}

/// All that can be reached by steps from the starts, and the starts.
fn closure<Item: Copy + Eq + std::hash::Hash>(
    starts: impl IntoIterator<Item = Item>,
    mut step: impl FnMut(Item) -> Vec<Item>,
) -> FxHashSet<Item> {
    let mut seen: FxHashSet<Item> = starts.into_iter().collect();
    let mut work: Vec<Item> = seen.iter().copied().collect();
    while let Some(item) = work.pop() {
        work.extend(step(item).into_iter().filter(|&next| seen.insert(next)));
    }
    seen
}

/// Runs LLVM's passes even at -O0.
fn run_passes(module: &mut Module, name: &str, pipeline: &str) -> Result<(), String> {
    let is_unoptimised = named(module, name).has_attribute("optnone");
    named(module, name).remove_attribute("optnone");
    module.run_passes_on(name, pipeline)?;
    if is_unoptimised {
        named(module, name).add_attribute("optnone");
    }
    Ok(())
}

pub fn before_optimisation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let banks = banks(plan);
    let Some(roots) = roots::Roots::find(module, banks) else { return Ok(()) };
    let (mut helpers, mut is_refused) = (Vec::new(), false);
    for name in roots.functions() {
        if flatten::run(module, name, &roots, &mut helpers)? {
            lower::run(module, named(module, name), &roots);
            run_passes(module, name, "sroa<modify-cfg>")?;
            tidy::run(module, name, banks)?;
        } else {
            is_refused = true;
        }
    }
    flatten::erase_unused(module, helpers);
    if is_refused || !holders::establish(module, &roots) {
        moves::discard(module, banks);
    }
    Ok(())
}

pub fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let banks = banks(plan);
    if banks.is_empty() {
        return Ok(());
    }
    let has_moves = |function: &Function| {
        function.instructions().any(|instruction| moves::Move::of(instruction, banks).is_some())
    };
    let names: Vec<_> = module.functions().filter(has_moves).map(|it| it.value().name()).collect();
    for name in &names {
        // Inlining has brought moves together.
        if !named(module, name).has_attribute("optnone") {
            tidy::run(module, name, banks)?;
        }
        moves::finish(module, named(module, name), plan)?;
    }
    Ok(())
}
