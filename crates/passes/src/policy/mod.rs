//! A policy's own code: `survey` takes it apart once, and [`import`] brings it into each module.

pub mod survey;

use memloom_llvm::ir::{Function, Linkage, Module};
use memloom_plan::{Plan, Policy};

/// Refers to all that a policy's copies define, since LLVM links a copy only if something does.
const ANCHOR: &str = "__memloom_anchor";

pub fn is_policy_code(function: Function) -> bool {
    function.text_attribute(Policy::ATTRIBUTE).is_some()
}

/// Gives the module copies of the policies' functions and variables, for inlining and analysis. They
/// yield no code, and the optimiser drops them, so each stage that needs them calls this.
pub fn import(module: &mut Module, plan: &Plan) -> Result<(), String> {
    for policy in &plan.policies {
        let is_there = module.functions().any(|function| {
            !function.is_declaration()
                && function.symbol().linkage() != Linkage::AvailableExternally
                && function.text_attribute(Policy::ATTRIBUTE).as_ref() == Some(&policy.prefix)
        });
        if !is_there {
            let linked = module.link(&policy.directory.join(Policy::COPIES));
            linked
                .map_err(|cause| format!("cannot bring in the policy {}: {cause}", policy.name))?;
            // The link puts the policy into each executable, but a library must use the first copy.
            let is_near = !module.is_for_library();
            let copies = module.global(ANCHOR).and_then(|anchor| anchor.initial_value());
            for copy in copies.iter().flat_map(|list| list.operands()) {
                copy.as_symbol().inspect(|symbol| symbol.set_near(is_near));
            }
            module.erase(ANCHOR);
        }
    }
    Ok(())
}
