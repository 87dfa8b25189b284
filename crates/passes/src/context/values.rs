//! Computes, in the final IR, the value for each call, and hands it to a marker before the call.

use super::library_calls::Hardware;
use super::routes::{self, Route};
use super::{READER, marker, reads};
use crate::policy;
use crate::sites::{self, Sites};
use memloom_llvm::ir::{
    Builder, Convention, Function, InlineAssembly, Kind, Location, Module, Opcode, Type, Value,
};
use memloom_plan::context::Context;
use memloom_plan::{Plan, Platform, Policy};
use memloom_records::Source;
use rustc_hash::FxHashMap;

const FRAME_INTRINSICS: [&str; 4] =
    ["llvm.frameaddress", "llvm.stacksave", "llvm.sponentry", "llvm.addressofreturnaddress"];

pub fn compute(module: &mut Module, plan: &Plan, context: &Context) -> Result<(), String> {
    policy::import(module, plan)?;
    let word = module.word_type();
    let next = module.declare(&context.next, word.function(&[word, module.pointer_type(0)]));
    let is_inlined = !next.has_attribute("noinline");
    routes::choose(module);
    let mut advancer = Advancer {
        module,
        platform: plan.platform,
        context,
        next,
        reader: module.declare(READER, word.function(&[])),
        sites: Sites::new(module),
        inlined: FxHashMap::default(),
    };
    if plan.platform.isa().is_some() {
        keep_arguments_out_of_temporaries(module);
    }
    functions(module).into_iter().for_each(|function| advancer.advance_in(function));
    if is_inlined {
        module.inline_calls_to(&context.next);
    }
    let mut reads_by_function: FxHashMap<Function, Vec<Value>> = FxHashMap::default();
    for function in functions(module) {
        pass_on_unchanged(module, function, plan.platform);
    }
    for read in reads(module) {
        let function = read.block().map(|block| block.function());
        function.inspect(|&function| reads_by_function.entry(function).or_default().push(read));
    }
    for function in functions(module) {
        let reads = reads_by_function.remove(&function).unwrap_or_default();
        receive(module, function, &reads, plan.platform);
    }
    module.run_passes("globaldce")
}

fn functions(module: &Module) -> Vec<Function<'_>> {
    module.functions().filter(|&it| routes::is_emitted(it) && !it.has_attribute("naked")).collect()
}

/// Calls to and from it are no part of the program.
fn is_transparent(function: Function) -> bool {
    policy::is_policy_code(function)
        || function.value().name().starts_with("__memloom_")
        // It runs before the policy's own relocations are done.
        || function.is_resolver()
}

pub fn is_real_call(instruction: Value) -> bool {
    let is_pseudo = |callee: Function| {
        let name = callee.value().name();
        name.starts_with("llvm.") || name == READER && callee.is_declaration()
    };
    instruction.is_call()
        && instruction.called_assembly().is_none()
        && !instruction.called_function().is_some_and(is_pseudo)
}

fn is_transparent_call(call: Value) -> bool {
    call.is_marked_call(Policy::ATTRIBUTE) || call.called_function().is_some_and(is_transparent)
}

/// Its callers count on temporary registers staying as they are, so it can have no outer entry.
fn keeps_temporaries(function: Function) -> bool {
    let attributes = ["interrupt", "no_caller_saved_registers"];
    !function.convention().has_usual_temporaries()
        || attributes.iter().any(|name| function.text_attribute(name).is_some())
}

pub fn can_receive(function: Function, platform: Platform) -> bool {
    let has_no_token = platform == Platform::LinuxX86_64 && function.has_static_chain();
    !keeps_temporaries(function) && !has_no_token
}

/// The optimiser's own convention for RISC-V goes on into t2 to t6 when the argument registers end.
fn keep_arguments_out_of_temporaries(module: &Module) {
    const FEWEST_ARGUMENT_REGISTERS: u64 = 6;
    let word = module.store_size(module.word_type());
    let overflow = |types: Vec<Type>| {
        let words = types.into_iter().map(|each| module.store_size(each).div_ceil(word));
        words.sum::<u64>() > FEWEST_ARGUMENT_REGISTERS
    };
    for function in module.functions() {
        if function.convention() == Convention::FAST && overflow(function.signature().parts().1) {
            function.set_convention(Convention::C);
        }
        for call in function.instructions().filter(|each| each.is_call()) {
            if call.call_convention() == Convention::FAST
                && overflow(call.arguments().into_iter().map(Value::type_of).collect())
            {
                call.set_call_convention(Convention::C);
            }
        }
    }
}

/// Behind the local variables, which must stay in the entry block.
fn start_of(function: Function) -> Option<Value> {
    function.instructions().find(|each| each.opcode() != Some(Opcode::LLVMAlloca))
}

fn add_marker<'a>(builder: &Builder<'a>, text: &str, operands: &[Value<'a>]) -> Value<'a> {
    let constraints = &vec!["r"; operands.len()].join(",");
    let assembly = InlineAssembly { text, constraints, has_side_effects: true };
    builder.assembly(assembly, builder.module.void_type(), operands)
}

fn mark<'a>(builder: &Builder<'a>, instruction: Value<'a>, value: Value<'a>, platform: Platform) {
    let needs_token = |callee: &Value| match callee.kind() {
        Kind::Function(function) => Route::of(function) == Route::Token,
        _ => true,
    };
    // AArch64's code generator still merges IR, which would part a call from its marker.
    if instruction.is_call() {
        instruction.add_call_attribute("nomerge");
    }
    let mut operands = vec![value];
    if let Some(callee) = instruction.callee().filter(needs_token) {
        let word = builder.module.word_type();
        let address = builder.cast(Opcode::LLVMPtrToInt, callee, word);
        operands.push(builder.binary(Opcode::LLVMSub, word.zero(), address));
        // No register would be left for the target of the jump.
        if platform == Platform::LinuxX86_64
            && instruction.is_variadic_call()
            && instruction.arguments().len() >= 6
        {
            instruction.forbid_tail_call();
        }
    }
    instruction.share_own_location_with(add_marker(builder, marker::CALL, &operands));
}

struct Advancer<'a> {
    module: &'a Module,
    platform: Platform,
    context: &'a Context,
    next: Function<'a>,
    reader: Function<'a>,
    sites: Sites<'a>,
    /// The sites of inlined calls, by their sources and the sites that those were inlined at.
    inlined: FxHashMap<(Source, Value<'a>), Value<'a>>,
}

impl<'a> Advancer<'a> {
    fn advance_in(&mut self, function: Function<'a>) {
        self.limit_tail_calls(function);
        if is_transparent(function) {
            return;
        }
        let hardware = Hardware::of(self.module, function, self.platform);
        let is_site = |&each: &Value| {
            (is_real_call(each) || hardware.may_call_for(each)) && !is_transparent_call(each)
        };
        let sites: Vec<Value> = function.instructions().filter(is_site).collect();
        let within = function.value().name();
        for &instruction in &sites {
            let builder = self.module.build_before(instruction);
            let value = self.advance(&builder, instruction, &within);
            mark(&builder, instruction, value, self.platform);
        }
        // The stack protector and the like add calls that belong to no instruction.
        let may_get_calls = !sites.is_empty()
            || ["ssp", "sspstrong", "sspreq"].iter().any(|name| function.has_attribute(name));
        if let Some(start) = start_of(function).filter(|_| may_get_calls && self.is_pure()) {
            let builder = self.module.build_before(start);
            add_marker(&builder, marker::OTHERWISE, &[self.advance(&builder, start, &within)]);
        }
    }

    fn advance(&mut self, builder: &Builder<'a>, at: Value<'a>, within: &str) -> Value<'a> {
        let site = self.site(at, within);
        let value = builder.call(self.next, &[builder.call(self.reader, &[]), site]);
        value.mark_call(Policy::ATTRIBUTE);
        value
    }

    /// An `ml_site`, and behind it what `ml_inlined_at` returns.
    fn site(&mut self, instruction: Value<'a>, within: &str) -> Value<'a> {
        let known = Source { flags: Source::CALL, ..sites::source_of(self.module, instruction) };
        let source = |place: &Location| Source {
            file: sites::path_of(place),
            function: place.function.to_owned(),
            line: place.line,
            column: place.column as u16,
            ..known.clone()
        };
        let mut sources: Vec<Source> = instruction.locations().iter().rev().map(source).collect();
        let own = sources.pop().unwrap_or(known);
        let mut inlined_at = self.module.pointer_type(0).zero();
        for source in sources {
            let key = (source, inlined_at);
            inlined_at = match self.inlined.get(&key) {
                Some(&known) => known,
                None => self.constant(&key.0, within, inlined_at),
            };
            self.inlined.insert(key, inlined_at);
        }
        self.constant(&own, within, inlined_at)
    }

    fn constant(&mut self, source: &Source, within: &str, inlined_at: Value<'a>) -> Value<'a> {
        let id = self.sites.next_id(source, within);
        let fields = [self.sites.value(source, id), inlined_at];
        self.module.add_constant("ml.call", self.module.constant_struct(&fields)).value()
    }

    /// Whether computing a value that is never used leaves no trace.
    fn is_pure(&self) -> bool {
        let has_effect = |each: Value| {
            each.is_observable()
                || each.call_reaches_memory()
                || is_real_call(each)
                || each.opcode() == Some(Opcode::LLVMStore)
        };
        self.next.blocks().count() == 1
            && !self.next.has_attribute("noinline")
            && !self.next.instructions().any(has_effect)
    }

    fn limit_tail_calls(&self, function: Function) {
        let names_frame = |each: Value| {
            let name = each.called_function().map(|it| it.value().name()).unwrap_or_default();
            FRAME_INTRINSICS.iter().any(|intrinsic| name.starts_with(intrinsic))
        };
        let register = &self.context.register.name;
        let reason = match () {
            _ if self.context.is_callee_saved => format!(
                "the context register {register} is callee-saved, and must be restored after the call; use {}",
                self.context.carrier.name
            ),
            _ if self.next.instructions().any(names_frame) => {
                "the context depends on the caller's frame, which would be gone".to_owned()
            }
            _ if keeps_temporaries(function) => {
                format!("this function must restore the context register {register} after the call")
            }
            _ => return,
        };
        function.set_text_attribute("disable-tail-calls", "true");
        for call in function.instructions().filter(|each| each.is_call()) {
            // The attribute does not reach the call that a copy becomes.
            call.forbid_tail_call();
            if call.must_be_tail_call() {
                call.error(&format!("this cannot be a `musttail` call: {reason}"));
            }
        }
    }
}

fn pass_on_unchanged(module: &Module, function: Function, platform: Platform) {
    let reader = module.declare(READER, module.word_type().function(&[]));
    let is_unmarked = |&call: &Value| {
        is_real_call(call) && (is_transparent(function) || is_transparent_call(call))
    };
    for call in function.instructions().filter(is_unmarked).collect::<Vec<_>>() {
        let builder = module.build_before(call);
        mark(&builder, call, builder.call(reader, &[]), platform);
    }
}

fn receive(module: &Module, function: Function, reads: &[Value], platform: Platform) {
    let Some(first) = function.instructions().next() else { return };
    let (builder, word) = (module.build_before(first), module.word_type());
    let received = if !can_receive(function, platform) {
        add_marker(&builder, marker::OTHERWISE, &[word.zero()]);
        word.zero()
    } else if reads.is_empty() {
        return;
    } else {
        let text = marker::RECEIVED;
        builder.assembly(
            InlineAssembly { text, constraints: "=r", has_side_effects: true },
            word,
            &[],
        )
    };
    for read in reads {
        read.replace_uses_with(received);
        read.erase();
    }
}
