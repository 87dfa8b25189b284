//! memloom's LLVM passes: a module for each feature, and here the order in which they run.

#![forbid(unsafe_code)]

mod context;
mod directives;
mod encoding;
mod hooks;
mod instructions;
mod machine_hooks;
mod policy;
mod sites;
pub mod tags;
mod windows;

use memloom_llvm::ir::Module;
use memloom_llvm::machine::Function;
use memloom_llvm::{MachinePass, Plugin, Position};
use memloom_plan::{Plan, Task};
use memloom_records::STAMP_SECTION;
use std::sync::LazyLock;

pub static PLUGIN: Plugin = Plugin {
    name: c"memloom",
    first_passes: &[before_optimisation],
    followers: &[|module, blocks| match task() {
        Ok(Task::Compile(plan)) => tags::after_other_passes(module, blocks, plan),
        _ => false,
    }],
    last_passes: &[before_code_generation],
    machine_passes: &[
        MachinePass {
            name: "memloom: after selection",
            position: Position::AfterSelection,
            run: |function| planned(function, after_selection),
        },
        MachinePass {
            name: "memloom: after optimisation",
            position: Position::AfterOptimisation,
            run: |function| planned(function, context::after_optimisation),
        },
        MachinePass {
            name: "memloom: before coalescing",
            position: Position::BeforeCoalescing,
            run: |function| planned(function, windows::machine::run),
        },
        MachinePass {
            name: "memloom: before register allocation",
            position: Position::BeforeRegisterAllocation,
            run: |function| planned(function, encoding::headroom::occupy),
        },
        MachinePass {
            name: "memloom: after register allocation",
            position: Position::AfterRegisterAllocation,
            run: |function| planned(function, |function, _| encoding::after_allocation(function)),
        },
        MachinePass {
            name: "memloom: before emission",
            position: Position::BeforeEmission,
            run: |function| planned(function, before_emission),
        },
    ],
    uses: |position| match position {
        Position::BeforeRegisterAllocation | Position::AfterRegisterAllocation => {
            matches!(task(), Ok(Task::Compile(plan)) if plan.compiled_encoding().is_some())
        }
        _ => true,
    },
};

fn task() -> Result<&'static Task, String> {
    static TASK: LazyLock<Result<Task, String>> = LazyLock::new(|| {
        let path = std::env::var_os(Task::VARIABLE)
            .ok_or(
                "memloom's plugin has no policy: compile with `memloom cc --policy=...`, or first run `eval \"$(memloom config plugin --policy=...)\"`",
            )?;
        let unreadable = |cause: String| format!("cannot read {}: {cause}", path.display());
        let bytes = std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?;
        serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))
    });
    TASK.as_ref().map_err(String::clone)
}

fn before_optimisation(module: &mut Module) -> Result<(), String> {
    let plan = match task()? {
        Task::Survey { platform, .. } => return policy::survey::set_codec_aside(module, *platform),
        Task::KeepCodec => return policy::survey::keep_codec(module),
        Task::Compile(plan) => plan,
    };
    if plan.encoding.is_some() {
        encoding::prepare::run(module);
    }
    windows::before_optimisation(module, plan)?;
    tags::before_optimisation(module, plan)?;
    context::before_optimisation(module, plan)?;
    hooks::before_optimisation(module, plan);
    match module.debug_flags().as_str() {
        Task::DROP_DEBUG_INFORMATION => module.strip_debug_information(false),
        Task::KEEP_ONLY_LINE_TABLES => module.strip_debug_information(true),
        _ => {}
    }
    if let Some(stamp) = &plan.stamp {
        let bytes = directives::bytes(&stamp.to_bytes());
        module.append_assembly(&directives::in_section(STAMP_SECTION, &bytes));
        module.append_assembly(&format!(".set {}, 0\n", stamp.symbol()));
    }
    Ok(())
}

/// `llc` has no optimiser, and may be given IR that has not met the plugin in one.
fn has_missed_first_pass(module: &Module) -> bool {
    let Ok(Task::Compile(plan)) = task() else { return false };
    std::env::var_os(Task::PLUGIN_VARIABLE).is_some()
        && plan.stamp.as_ref().is_some_and(|stamp| !module.assembly().contains(&stamp.symbol()))
}

fn before_code_generation(module: &mut Module) -> Result<(), String> {
    if has_missed_first_pass(module) {
        before_optimisation(module)?;
    }
    if let Task::Compile(plan) = task()?
        && (plan.is_tuned || plan.compiled_encoding().is_some())
    {
        encoding::tuning::run(module, plan)?;
    }
    match task()? {
        Task::Survey { directory, prefix, .. } => {
            context::mark_calls_of_policy(module);
            policy::survey::write(module, directory, prefix)
        }
        Task::Compile(plan) if plan.has_features() => {
            tags::after_optimisation(module, plan)?;
            windows::before_code_generation(module, plan)?;
            instructions::before_code_generation(module, plan)?;
            hooks::before_code_generation(module, plan)?;
            machine_hooks::before_code_generation(module, plan)?;
            context::before_code_generation(module, plan)?;
            tags::before_code_generation(module, plan)?;
            // clang does not verify, and invalid IR can become wrong code without a word.
            module.verify().map_err(|problems| format!("internal error: {problems}"))
        }
        Task::Compile(plan) => {
            tags::after_optimisation(module, plan)?;
            tags::before_code_generation(module, plan)
        }
        Task::KeepCodec => Ok(()),
    }
}

fn planned(
    function: &Function,
    run: fn(&Function, &Plan) -> Result<(), String>,
) -> Result<(), String> {
    let Task::Compile(plan) = task()? else { return Ok(()) };
    match (function.architecture(), plan.platform.architecture()) {
        (found, expected) if found == expected => run(function, plan),
        (found, expected) => {
            Err(format!("this code is for {found}, but the policy was built for {expected}"))
        }
    }
}

fn after_selection(function: &Function, plan: &Plan) -> Result<(), String> {
    tags::after_selection(function, plan)?;
    instructions::after_selection(function, plan)?;
    context::after_selection(function, plan)
}

fn before_emission(function: &Function, plan: &Plan) -> Result<(), String> {
    context::before_emission(function, plan)?;
    instructions::before_emission(function, plan)?;
    let tags = tags::before_emission(function)?;
    plan.machine_hooks().map_or(Ok(()), |_| machine_hooks::note(function, plan))?;
    plan.compiled_encoding().map_or(Ok(()), |encoding| encoding::weave(function, encoding))?;
    tags.write(function)?;
    context::add_stubs(function, plan)
}
