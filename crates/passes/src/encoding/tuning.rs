//! After optimisation: has the compiler make the code that suits dear memory.
//!
//! An encoded load is at least three instructions and a store two, and each new base takes one more.

use super::prepare::add_features;
use memloom_llvm::ir::{Function, Module};
use memloom_plan::Plan;

/// The scheduler would gather loads and start them early, to hide a latency that their checks wait
/// for anyway. That fills the registers, and each spill is an encoded access.
const SCHEDULE_FOR_REGISTERS: &str = "+disable-latency-sched-heuristic,\
    +disable-misched-load-clustering,+disable-misched-store-clustering";

pub fn run(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let is_for_size =
        plan.encoding.as_ref().is_some_and(|encoding| encoding.settings.shares_routines);
    let is_optimised = |function: &Function| {
        !function.is_declaration()
            && !["optnone", "naked"].into_iter().any(|name| function.has_attribute(name))
    };
    let mut for_speed = Vec::new();
    for function in module.functions().filter(is_optimised) {
        // From that order, the outliner of -Oz can make code that LLVM's own verifier refuses.
        if !function.has_attribute("minsize") {
            add_features(function, SCHEDULE_FOR_REGISTERS);
        }
        if !is_for_size && !function.has_attribute("optsize") && !function.has_attribute("cold") {
            for_speed.push(function.value().name());
        }
    }
    for_speed.iter().try_for_each(|name| super::unrolling::run(module, name))
}
