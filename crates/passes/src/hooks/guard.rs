//! Keeps hooks that call out of their policy from being entered again, and from changing `errno`.
//!
//! Such a hook may reach hooked code: `printf` calls the program's own `malloc`. So the survey of
//! the policy gives it a wrapper, which does nothing while the thread's flag is set. On bare metal
//! the flag is one for all, and interrupts wait, so that no handler or other task finds it set.

use super::place::Place;
use super::ranges;
use memloom_llvm::ir::{
    Function, Global, InlineAssembly, Linkage, Module, Opcode, Predicate, Value,
};
use memloom_plan::Policy;
use memloom_plan::hooks::GUARD;
use rustc_hash::FxHashSet;

/// A word that is not zero in a hook. On bare metal it also has `INTERRUPTS` as that was before.
const FLAG: &str = "__memloom_in_hook";
/// The bit of `mstatus` that enables them.
const INTERRUPTS: u64 = 8;

fn wrapper_name(hook: &str) -> String {
    format!("{hook}.guarded")
}

pub fn wrapper<'a>(module: &'a Module, hook: &str) -> Option<Function<'a>> {
    module.function(&wrapper_name(hook))
}

fn is_bare(module: &Module) -> bool {
    module.triple().starts_with("riscv")
}

/// A call of anything but assembly, an intrinsic, or what is never hooked and leaves `errno` alone.
fn is_real_call(instruction: Value) -> bool {
    let is_harmless = |callee: Function| {
        callee.is_intrinsic()
            || ranges::is_reported_at_calls(callee)
            || callee.value().name().starts_with("__memloom_")
    };
    instruction.is_call()
        && instruction.called_assembly().is_none()
        && !instruction.called_function().is_some_and(is_harmless)
}

fn names_errno(instruction: Value) -> bool {
    instruction
        .operands()
        .iter()
        .any(|each| each.as_symbol().is_some_and(|it| it.name() == "errno"))
}

fn calls_out(hook: Function) -> bool {
    let (mut work, mut seen) = (vec![hook], FxHashSet::from_iter([hook]));
    while let Some(function) = work.pop() {
        // The program may replace a weak definition.
        if function.is_declaration()
            || function.symbol().linkage() != Linkage::External
            || function.instructions().any(names_errno)
        {
            return true;
        }
        for call in function.instructions().filter(|&each| is_real_call(each)) {
            let Some(callee) = call.called_function() else { return true };
            work.extend(seen.insert(callee).then_some(callee));
        }
    }
    false
}

pub fn wrap_hooks(module: &mut Module, policy: &Policy) -> Result<(), String> {
    let names: Vec<String> =
        ["ml_on_load", "ml_on_store"].iter().filter_map(|name| policy.entry(name)).collect();
    let hooks = || names.iter().filter_map(|name| module.function(name));
    let keeps_errno = hooks().any(calls_out);
    let asked = policy.declarations.iter().rfind(|declaration| declaration.kind == GUARD);
    if !asked.map_or(keeps_errno, |declaration| declaration.number(0) != Some(0)) {
        return Ok(());
    }
    for name in &names {
        let Some(hook) = module.function(name) else { continue };
        wrap(module, hook, &policy.prefix);
        if super::is_worth_inlining(hook) {
            module.inline_calls_to(name);
        }
        let name = wrapper_name(name);
        if keeps_errno {
            module.function(&name).inspect(|&wrapper| keep_errno(module, wrapper));
        }
        module.run_passes_on(&name, "mem2reg,jump-threading,instsimplify,simplifycfg,adce")?;
    }
    Ok(())
}

fn flag(module: &Module) -> Global<'_> {
    module.global(FLAG).unwrap_or_else(|| {
        let flag = module.add_global(FLAG, module.word_type());
        flag.set_initial_value(module.word_type().zero());
        flag.symbol().set_linkage(Linkage::Weak);
        if !is_bare(module) {
            flag.make_thread_local();
        }
        flag
    })
}

impl<'a> Place<'a> {
    fn read_flag(self) -> Value<'a> {
        let (word, address) = (self.module.word_type(), self.address_of(flag(self.module)));
        let load = self.builder().load(word, address, self.module.store_size(word) as u32);
        load.set_volatile(true);
        load
    }

    fn write_flag(self, value: Value<'a>) {
        let (bytes, address) =
            (self.module.store_size(value.type_of()), self.address_of(flag(self.module)));
        self.builder().store(value, address, bytes as u32).set_volatile(true);
    }

    /// No access is moved across it.
    fn barrier(self, text: &str, operands: &str, arguments: &[Value<'a>]) -> Value<'a> {
        let constraints = &format!("{operands}~{{memory}}");
        let has_result = operands.starts_with('=');
        let result = if has_result { self.module.word_type() } else { self.module.void_type() };
        let assembly = InlineAssembly { text, constraints, has_side_effects: true };
        self.builder().assembly(assembly, result, arguments)
    }

    /// Enables interrupts if the flag's value says that they were.
    fn unmask(self, flag: Value<'a>) {
        let bit = self.builder().binary(Opcode::LLVMAnd, flag, self.word(INTERRUPTS));
        self.barrier("csrs mstatus, $0", "r,", &[bit]);
    }
}

fn wrap<'a>(module: &'a Module, hook: Function<'a>, prefix: &str) {
    let wrapper = module.declare(&wrapper_name(&hook.value().name()), hook.signature());
    wrapper.set_text_attribute(Policy::ATTRIBUTE, prefix);
    for name in ["target-cpu", "target-features", "tune-cpu"] {
        hook.text_attribute(name).inspect(|text| wrapper.set_text_attribute(name, text));
    }
    wrapper.add_attribute("nounwind");
    if hook.has_attribute("alwaysinline") {
        wrapper.add_attribute("alwaysinline");
    }
    let place = Place::before(module, module.build_in(wrapper.add_block()).give_back(None));
    let is_free = place.builder().compare(Predicate::LLVMIntEQ, place.read_flag(), place.word(0));
    place.only_if(is_free, |place| {
        let builder = place.builder();
        let mut mark = place.word(1);
        if is_bare(module) {
            let status = place.barrier(&format!("csrrci $0, mstatus, {INTERRUPTS}"), "=r,", &[]);
            mark = builder.binary(Opcode::LLVMOr, status, mark);
        }
        place.write_flag(mark);
        place.barrier("", "", &[]);
        let argument = |index| {
            let own = wrapper.parameter(index)?;
            let is_used = hook.parameter(index)?.users().next().is_some();
            Some(if is_used { own } else { own.type_of().poison() })
        };
        builder.call(hook, &(0..).map_while(argument).collect::<Vec<_>>());
        place.barrier("", "", &[]);
        place.write_flag(place.word(0));
        if is_bare(module) {
            place.unmask(mark);
        }
    });
}

/// Saves `errno` only on the paths that could change it, which for many hooks are rare.
fn keep_errno<'a>(module: &'a Module, wrapper: Function<'a>) {
    let all: Vec<Value> = wrapper.instructions().collect();
    let is_flag_store =
        |each: &&Value| each.opcode() == Some(Opcode::LLVMStore) && each.is_volatile();
    let clears_flag = |each: &&Value| {
        let operands = each.operands();
        let flag = flag(module).value();
        operands[0] == module.word_type().zero()
            && (operands[1] == flag || operands[1].arguments() == [flag])
    };
    // A hook that never returns has nothing to restore.
    let Some(&end) = all.iter().filter(is_flag_store).find(clears_flag) else { return };
    let (start, end) = (Place::before(module, all[0]), Place::before(module, end));
    let (number, pointer) = (module.integer_type(32), module.pointer_type(0));
    let (location, saved) = (start.local(pointer), start.local(number));
    start.builder().store(pointer.zero(), location, 1);
    for &change in all.iter().filter(|&&each| is_real_call(each) || names_errno(each)) {
        let place = Place::before(module, change);
        let known = place.builder().load(pointer, location, 1);
        let is_first = place.builder().compare(Predicate::LLVMIntEQ, known, pointer.zero());
        place.only_if(is_first, |place| {
            with_errno(place, |place, errno| {
                let builder = place.builder();
                builder.store(builder.load(number, errno, 4), saved, 1);
                builder.store(errno, location, 1);
            })
        });
    }
    let errno = end.builder().load(pointer, location, 1);
    end.only_if(end.is_not_zero(errno), |place| {
        place.builder().store(place.builder().load(number, saved, 1), errno, 4);
    });
}

fn with_errno<'a>(place: Place<'a>, body: impl FnOnce(Place<'a>, Value<'a>)) {
    let (module, pointer) = (place.module, place.module.pointer_type(0));
    if !is_bare(module) {
        let locate = module.declare("__errno_location", pointer.function(&[]));
        return body(place, place.builder().call(locate, &[]));
    }
    // Firmware may have no C library, and then no thread-local storage.
    let errno = module.global("errno").unwrap_or_else(|| {
        let errno = module.add_global("errno", module.integer_type(32));
        errno.make_thread_local();
        errno.symbol().make_optional();
        errno.symbol().set_near(true);
        errno
    });
    let has_storage = place.is_not_zero(place.thread_pointer());
    place.only_if(has_storage, |place| body(place, place.address_of(errno)));
}

/// A `longjmp` may leave a hook, so a `setjmp` returns with the flag as it found it.
pub fn release_at_jumps(module: &Module) {
    if module.global(FLAG).is_none() {
        return;
    }
    let returns_twice = |each: &Value| {
        each.has_call_attribute("returns_twice")
            || each.callee().is_some_and(|callee| callee.name() == "llvm.eh.sjlj.setjmp")
    };
    let program = module.functions().filter(|&function| !crate::policy::is_policy_code(function));
    for call in program.flat_map(Function::instructions).filter(returns_twice).collect::<Vec<_>>() {
        let (before, behind) =
            (Place::before(module, call).read_flag(), Place::behind(module, call));
        let now = behind.read_flag();
        behind.write_flag(before);
        if is_bare(module) {
            behind.unmask(behind.builder().binary(Opcode::LLVMXor, now, before));
        }
    }
}
