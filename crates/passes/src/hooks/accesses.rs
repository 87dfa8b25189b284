//! Finds the instructions that read or write memory. What it cannot describe is an error.

use super::pieces::is_one_piece;
use super::place::Place;
use super::report::{Reporter, Site};
use super::{atomics, custom, lanes, ranges, variadic};
use memloom_llvm::ir::{Block, Function, Module, Opcode, Shape, Value};
use memloom_plan::Platform;
use memloom_records::Source;

/// Intrinsics that take a pointer and move none of the program's data, by how their names start.
const WITHOUT_DATA: [&str; 28] = [
    "lifetime.",
    "invariant.",
    "stackrestore",
    "stackprotector",
    "va_end",
    "fake.use",
    "localescape",
    "experimental.stackmap",
    "clear_cache",
    "eh.",
    "xray.",
    "asan.",
    "hwasan.",
    "ptrauth.",
    "prefetch",
    "aarch64.prefetch",
    "aarch64.range.prefetch",
    "aarch64.sve.prf",
    "x86.prefetchrs",
    "x86.sse2.clflush",
    "x86.clflushopt",
    "x86.clwb",
    "x86.cldemote",
    "x86.sse3.monitor",
    "x86.monitorx",
    "x86.umonitor",
    "var.annotation",
    "ptr.annotation",
];

/// An instruction that is being hooked.
pub struct Access<'r, 'a> {
    reporter: &'r mut Reporter<'a>,
    pub module: &'a Module,
    pub instruction: Value<'a>,
    /// Those that all its sites have.
    pub flags: u8,
}

pub fn report_all<'a>(reporter: &mut Reporter<'a>, function: Function<'a>, platform: Platform) {
    let module = reporter.module;
    variadic::lower(module, function, platform);
    let instructions: Vec<Value> = function.instructions().collect();
    // Splitting the entry before a local variable would take that out of the fixed frame.
    let entry = function.blocks().take(1).flat_map(Block::instructions);
    let start = entry.into_iter().find(|each| each.opcode() != Some(Opcode::LLVMAlloca));
    let start = start
        .filter(|_| !function.copied_parameters().is_empty())
        .map(|start| module.build_before(start).freeze(module.integer_type(1).poison()));
    // From the end, since splitting a block moves all that is behind the place.
    for instruction in instructions.into_iter().rev() {
        let flags = (u8::from(instruction.is_volatile()) * Source::VOLATILE)
            | (u8::from(instruction.is_atomic()) * Source::ATOMIC);
        Access { reporter, module, instruction, flags }.report(platform);
    }
    if let Some(instruction) = start {
        let mut access = Access { reporter, module, instruction, flags: 0 };
        for (copy, of) in function.copied_parameters() {
            let place = access.before();
            access.range(place, Source::STORE, copy, place.word(module.stride_of(of)));
        }
        instruction.erase();
    }
}

impl<'a> Access<'_, 'a> {
    fn report(&mut self, platform: Platform) {
        let instruction = self.instruction;
        match instruction.opcode() {
            Some(Opcode::LLVMLoad) => self.load(instruction.operands()[0]),
            Some(Opcode::LLVMStore) => self.store(instruction.operands()[1], 0),
            Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => atomics::report_update(self),
            _ if instruction.is_call() => self.report_call(platform),
            _ => {}
        }
    }

    fn report_call(&mut self, platform: Platform) {
        let call = self.instruction;
        for (original, of) in call.copied_arguments() {
            let place = self.before();
            self.range(place, 0, original, place.word(self.module.stride_of(of)));
        }
        if let Some(made) = crate::instructions::access_of(call) {
            return custom::report(self, made);
        }
        if let Some([text, constraints]) = call.called_assembly() {
            if !text.trim().is_empty() && constraints.contains('*') && self.is_wanted() {
                call.warn("hooks at the IR level do not see what inline assembly does with its memory operands");
            }
            return;
        }
        let Some(callee) = call.called_function() else { return };
        let name = callee.value().name();
        let Some(name) = name.strip_prefix("llvm.") else {
            ranges::report_library_call(self, callee);
            return atomics::report_library_call(self, callee);
        };
        let is_known = !may_move_data(call, name)
            || ranges::report_intrinsic(self, name)
            || variadic::report_intrinsic(self, name, platform)
            || lanes::report_intrinsic(self, name);
        if !is_known {
            self.refuse(&format!("what `llvm.{name}` reads or writes"));
        }
    }

    /// Whether a hook would get an access that it makes.
    fn is_wanted(&mut self) -> bool {
        let null = self.module.pointer_type(0).zero();
        let flags = [0, Source::PART, Source::STORE, Source::STORE | Source::PART];
        flags.into_iter().any(|flags| self.site(flags, null).is_some())
    }

    pub fn refuse(&mut self, what: &str) {
        if self.is_wanted() {
            self.before().refuse(what);
        }
    }

    pub fn site(&mut self, flags: u8, pointer: Value<'a>) -> Option<Site<'a>> {
        self.reporter.site(self.instruction, pointer, self.flags | flags)
    }

    /// A site that gets values like this one.
    pub fn site_for(
        &mut self,
        flags: u8,
        pointer: Value<'a>,
        value: Value<'a>,
    ) -> Option<Site<'a>> {
        let part = if is_one_piece(self.module, value.type_of()) { 0 } else { Source::PART };
        self.site(flags | part, pointer)
    }

    pub fn before(&self) -> Place<'a> {
        Place::before(self.module, self.instruction)
    }

    pub fn behind(&self) -> Place<'a> {
        Place::behind(self.module, self.instruction)
    }

    /// It loads its result from there.
    pub fn load(&mut self, pointer: Value<'a>) {
        if let Some(site) = self.site_for(0, pointer, self.instruction) {
            self.behind().report_value(&site, pointer, self.instruction);
        }
    }

    /// It stores the operand with that index there.
    pub fn store(&mut self, pointer: Value<'a>, index: usize) {
        if let Some(site) =
            self.site_for(Source::STORE, pointer, self.instruction.operands()[index])
        {
            self.before().report_value(&site, pointer, self.stored_operand(&site, index));
        }
    }

    /// Where it is undefined, memory must get the same bits as the hook.
    pub fn stored_operand(&self, site: &Site, index: usize) -> Value<'a> {
        let mut value = self.instruction.operands()[index];
        if site.needs_value() {
            value = self.before().builder().freeze(value);
            self.instruction.set_operand(index, value);
        }
        value
    }

    /// It loads or stores the bytes that are in this range when control reaches the place.
    pub fn range(&mut self, place: Place<'a>, flags: u8, start: Value<'a>, length: Value<'a>) {
        let site = self.site(flags | Source::PART, start);
        place.report_range(&[(site.as_ref(), start)], start, length);
    }
}

fn may_move_data(call: Value, name: &str) -> bool {
    let is_pointer = |argument: &Value| match argument.type_of().shape() {
        Shape::Vector { element, .. } => element.is_pointer(),
        _ => argument.type_of().is_pointer(),
    };
    // Some of SVE's take their addresses as integers.
    let has_address = call.arguments().iter().any(is_pointer)
        || ["gather", "scatter"].iter().any(|word| name.contains(word));
    has_address
        && call.call_reaches_memory()
        && !WITHOUT_DATA.iter().any(|start| name.starts_with(start))
}

/// Whether an intrinsic's name is this one, with or without the types that it is used at.
pub fn is_named(name: &str, base: &str) -> bool {
    let is_type = |part: &str| {
        let rest = ["nxv", "v", "p", "i", "f", "bf"].iter().find_map(|it| part.strip_prefix(it));
        rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    };
    name.strip_prefix(base).is_some_and(|rest| {
        rest.is_empty() || rest.strip_prefix('.').is_some_and(|types| types.split('.').all(is_type))
    })
}
