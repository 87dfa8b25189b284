//! The compiler's part in hooks at the machine level, which the link weaves.
//!
//! It changes neither the registers nor the accesses. It notes what only it knows about each access, and
//! prepares the policies' code.

use crate::encoding::describe::describe;
use crate::encoding::names::Names;
use crate::encoding::recorder::Recorder;
use crate::policy;
use memloom_llvm::ir::{Kind, Module, Value};
use memloom_llvm::machine::{Function, NewOperand, TargetFlag};
use memloom_plan::Plan;
use memloom_records::hooks::{PAUSE, RESUME, Routine};
use memloom_records::{Claim, Source};
use memloom_riscv::Op;
use memloom_weaver::{Effect, Reach};

/// Does nothing, but a linker may remove it. So the assembler leaves a difference of two labels
/// around it to the link, by which time the code between them has grown.
const RELAXABLE: &str =
    ".option push\n.option relax\nlui zero, %hi(__memloom_distance)\n.option pop";

pub fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let Some(hooks) = plan.machine_hooks() else { return Ok(()) };
    pause_around_calls(module);
    if !module.functions().any(|function| function.value().name().starts_with(Routine::PREFIX)) {
        return Ok(());
    }
    policy::import(module, plan)?;
    let names = hooks.watchers.iter().flat_map(|watcher| [&watcher.on_load, &watcher.on_store]);
    for name in names.flatten() {
        if module.function(name).is_some_and(|hook| !hook.has_attribute("noinline")) {
            module.inline_calls_to(name);
        }
    }
    module.run_passes("default<O2>")
}

/// The C library has probes like any code, but what it does for a policy is not the program's doing.
fn pause_around_calls(module: &Module) {
    let leaves = |call: &Value| match call.callee().map(Value::kind) {
        Some(Kind::Function(callee)) if callee.is_intrinsic() => {
            callee.value().name().starts_with("llvm.mem")
        }
        Some(Kind::Function(callee)) => {
            callee.is_declaration() && !callee.value().name().starts_with("__memloom_")
        }
        _ => false,
    };
    let functions = module.functions().filter(|&function| policy::is_policy_code(function));
    let calls = functions.flat_map(|function| function.instructions()).filter(|it| it.is_call());
    for call in calls.filter(leaves).collect::<Vec<_>>() {
        let state = module.integer_type(32);
        let pause = module.declare(PAUSE, state.function(&[]));
        let resume = module.declare(RESUME, module.void_type().function(&[state]));
        let before = module.build_before(call).call(pause, &[]);
        module.build_behind(call).call(resume, &[before]);
    }
}

pub fn note(function: &Function, plan: &Plan) -> Result<(), String> {
    let names = Names::of(function)?;
    let Some(described) = describe(function, names, plan.encoding.as_ref()) else { return Ok(()) };
    let (Some(&first), Some(&last)) = (described.blocks.first(), described.blocks.last()) else {
        return Ok(());
    };
    let mut recorder = Recorder::new(function, names, first, 0);
    for (&block, facts) in described.blocks.iter().zip(&described.code.blocks) {
        if block.is_entered_indirectly() {
            let text = NewOperand::Symbol { name: RELAXABLE, plus: 0, flag: TargetFlag::NONE };
            let operands = [text, NewOperand::Number(0)];
            block.insert(
                block.instructions().first().copied(),
                names.inline_assembly,
                &operands,
                None,
            );
        }
        let mut live = facts.live_out;
        for at in facts.steps.clone().rev() {
            let (step, own) = (&described.code.steps[at], described.instructions[at]);
            live = (live - step.writes) | step.reads;
            if let Some(access) = described.accesses.get(&at) {
                let flags = own.memory().into_iter().fold(0, |flags, each| {
                    flags
                        | if each.is_volatile { Source::VOLATILE } else { 0 }
                        | if each.is_atomic { Source::ATOMIC } else { 0 }
                });
                let flags = flags | freedoms(&step.effect);
                let claim = Claim::Noted { dead: (described.code.scratch - live).0, flags };
                recorder.surround((block, own.next()), own, claim, access.origin);
            } else if let Some(&dead) = described.inline_assembly.get(&at) {
                recorder.inline_assembly((block, own.next()), own, dead);
            }
        }
    }
    let is_unhooked = crate::hooks::is_left_alone(function.ir());
    recorder.finish(last, Some(Claim::Compiled { is_unhooked }), "");
    Ok(())
}

/// What a codec may leave out for an access.
fn freedoms(effect: &Effect<Op>) -> u8 {
    let Effect::Access(access) = effect else { return 0 };
    let reach = match access.reach {
        Reach::Protected => Claim::PROTECTED,
        Reach::Object => Claim::NO_DEVICE,
        Reach::Plain | Reach::Anything => 0,
    };
    if access.indivisible { reach } else { reach | Claim::DIVISIBLE }
}
