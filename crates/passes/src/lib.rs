//! memloom's LLVM passes.
//!
//! `prepare` works on the IR, `headroom` keeps registers from the allocator, and the weaving pass
//! hands each finished function to the weaver (`describe`, `reach`) and puts the result in its
//! place (`apply`), and `escapes` tells the link which plain objects no ordinary access can reach.
//! The driver names the policy's [`Plan`] in the environment, because the linker
//! parses its options before it loads a plugin.

#![forbid(unsafe_code)]

mod apply;
mod describe;
mod directives;
mod escapes;
mod headroom;
mod names;
mod prepare;
mod reach;

use memloom_codec::Plan;
use memloom_llvm::{MachinePass, Plugin, Position, machine};
use std::sync::LazyLock;

pub static PLUGIN: Plugin = Plugin {
    name: c"memloom",
    module_passes: &[prepare::run],
    machine_passes: &[
        MachinePass {
            name: "memloom: keep registers free",
            position: Position::BeforeRegisterAllocation,
            run: headroom::occupy,
        },
        MachinePass {
            name: "memloom: release registers",
            position: Position::AfterRegisterAllocation,
            run: headroom::release,
        },
        MachinePass { name: "memloom: weave", position: Position::BeforeEmission, run: weave },
    ],
};

fn plan() -> Result<&'static Plan, String> {
    static PLAN: LazyLock<Result<Plan, String>> = LazyLock::new(|| {
        let path = std::env::var_os(Plan::VARIABLE)
            .ok_or("memloom's plugin has no policy: compile with `memloom cc --policy=...`")?;
        let unreadable = |cause: String| format!("cannot read {}: {cause}", path.display());
        let bytes = std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?;
        serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))
    });
    PLAN.as_ref().map_err(String::clone)
}

fn weave(function: &machine::Function) -> Result<(), String> {
    let (plan, names) = (plan()?, names::Names::of(function)?);
    if let Some(described) = describe::describe(function, names, plan) {
        let woven = memloom_weaver::weave(&plan.target, &described.code, &plan.codec);
        apply::apply(function, names, plan, &described, &woven);
    }
    Ok(())
}
