//! The context register.
//!
//! In the final IR, `values` computes what each call is to get, and hands it to a marker. After
//! instruction selection, `passing` turns each marker into a copy to the register right before the
//! machine's call, so between calls the value is an ordinary virtual register. Last, `entries` gives
//! each function its two entries, and `clobbers` checks what prologues and epilogues have done.
//!
//! Code that takes no part leaves anything in the register. So a function's symbol is an *outer*
//! entry, which makes the context zero unless the caller shows a token that fits this function
//! alone. Direct calls skip that, and go to an *inner* entry; `routes` says how.

mod clobbers;
mod entries;
mod library_calls;
mod passing;
mod recomputing;
mod routes;
mod values;

use crate::policy;
use memloom_llvm::ir::{self, Module, Value};
use memloom_llvm::machine::{Function, Register};
use memloom_plan::context::{self, Context};
use memloom_plan::hooks::Level;
use memloom_plan::{Plan, Platform, Policy};

const READER: &str = "ml_context";

/// The texts of the markers, which are inline assembly.
mod marker {
    /// Gives what the function received.
    pub const RECEIVED: &str = "memloom.context.received";
    /// Takes the value, and perhaps the token, for the calls that one instruction becomes.
    pub const CALL: &str = "memloom.context.call";
    /// Takes the value for any call that has no marker.
    pub const OTHERWISE: &str = "memloom.context.otherwise";
}

/// The calls of `ml_context` in a module.
fn reads(module: &Module) -> Vec<Value<'_>> {
    let reader = module.function(READER).filter(|reader| reader.is_declaration());
    let users = reader.into_iter().flat_map(|reader| reader.value().users());
    users.filter(|user| user.called_function() == reader).collect()
}

/// The mark stays with a call when a hook is inlined into the program.
pub fn mark_calls_of_policy(module: &Module) {
    let instructions = module.functions().flat_map(ir::Function::instructions);
    instructions.filter(|each| each.is_call()).for_each(|call| call.mark_call(Policy::ATTRIBUTE));
}

pub fn before_optimisation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    if plan.context.is_none() {
        return Ok(());
    }
    // Two calls that became one would have one site, and that without a line.
    let instructions = module.functions().flat_map(ir::Function::instructions);
    for call in instructions.filter(|&each| values::is_real_call(each)) {
        call.add_call_attribute("nomerge");
    }
    // A function that asks what it received must still be called.
    for read in reads(module) {
        read.touch_only_hidden_state(true);
        let Some(function) = read.block().map(ir::Block::function) else { continue };
        if !function.has_attribute("alwaysinline") && !policy::is_policy_code(function) {
            function.add_attribute("noinline");
            let is_recursion = |call: &Value| {
                call.called_function() == Some(function)
                    && call.block().is_some_and(|block| block.function() == function)
            };
            function.value().users().filter(is_recursion).for_each(Value::forbid_tail_call);
        }
    }
    Ok(())
}

pub fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let Some(context) = &plan.context else {
        for read in reads(module) {
            read.replace_uses_with(read.type_of().zero());
            read.erase();
        }
        return Ok(());
    };
    refuse_reading_in_machine_hooks(module, plan)?;
    values::compute(module, plan, context)
}

fn refuse_reading_in_machine_hooks(module: &Module, plan: &Plan) -> Result<(), String> {
    if plan.hooks.as_ref().is_none_or(|hooks| hooks.level != Level::Machine) {
        return Ok(());
    }
    let readers = reads(module).into_iter().filter_map(|read| Some(read.block()?.function()));
    let prefixes: Vec<_> = readers.filter_map(|it| it.text_attribute(Policy::ATTRIBUTE)).collect();
    let has_hook = |policy: &&Policy| policy.defines("ml_on_load") || policy.defines("ml_on_store");
    match plan.policies.iter().filter(has_hook).find(|policy| prefixes.contains(&policy.prefix)) {
        None => Ok(()),
        Some(policy) => Err(format!(
            "the policy {} reads ml_context(), which a hook cannot do under --hook-level=machine: between calls, only the compiler knows where the value is; use --hook-level=ir",
            policy.name
        )),
    }
}

pub fn after_selection(function: &Function, plan: &Plan) -> Result<(), String> {
    let Some(context) = &plan.context else { return Ok(()) };
    passing::pass(function, &Registers::of(function, plan.platform, context)?)
}

pub fn after_optimisation(function: &Function, plan: &Plan) -> Result<(), String> {
    let Some(context) = &plan.context else { return Ok(()) };
    recomputing::recompute(function, &Registers::of(function, plan.platform, context)?);
    Ok(())
}

pub fn before_emission(function: &Function, plan: &Plan) -> Result<(), String> {
    let Some(context) = &plan.context else { return Ok(()) };
    let registers = Registers::of(function, plan.platform, context)?;
    clobbers::check(function, &registers);
    entries::add(function, &registers)
}

/// This comes last. A record of the registers that are dead behind this assembly, which takes no
/// room in the function, would speak of the start of the next one.
pub fn add_stubs(function: &Function, plan: &Plan) -> Result<(), String> {
    plan.context.as_ref().map_or(Ok(()), |it| entries::add_stubs(function, plan.platform, it))
}

/// Those of [`Context`], for one function.
struct Registers<'a> {
    platform: Platform,
    context: Named<'a>,
    token: Named<'a>,
    carrier: Named<'a>,
}

#[derive(Clone, Copy)]
struct Named<'a> {
    name: &'a str,
    register: Register,
}

impl<'a> Registers<'a> {
    fn of(function: &Function, platform: Platform, context: &'a Context) -> Result<Self, String> {
        let find = |wanted: &'a context::Register| match function.register(&wanted.name_in_llvm) {
            Some(register) => Ok(Named { name: &wanted.name, register }),
            None => Err(format!("internal error: LLVM has no register {}", wanted.name)),
        };
        // The loop that probes a large frame counts in r11. The token is spent by then.
        let is_taken = platform == Platform::LinuxX86_64
            && function.ir().text_attribute("probe-stack").is_some();
        let carrier = find(if is_taken { &context.token } else { &context.carrier })?;
        Ok(Self {
            platform,
            context: find(&context.register)?,
            token: find(&context.token)?,
            carrier,
        })
    }

    fn all(&self) -> [Named<'a>; 3] {
        [self.context, self.token, self.carrier]
    }
}
