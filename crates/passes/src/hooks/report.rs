//! The calls of the hooks, and the code around them that decides when they run.

use super::guard;
use crate::sites::{self, Sites};
use memloom_llvm::ir::{
    Block, Builder, Function, Global, Kind, Module, Opcode, Predicate, Shape, Type, Value,
};
use memloom_plan::hooks::{Hooks, Watcher};
use memloom_records::Source;

const ADDRESS: usize = 0;
const VALUE: usize = 2;
const SITE: usize = 3;
/// The address spaces in which a pointer is an offset into one of x86's segments.
const GS: u32 = 256;
const FS: u32 = 257;

pub struct Hook<'a> {
    pub function: Function<'a>,
    watcher: &'a Watcher,
    is_for_stores: bool,
    /// For each parameter, whether the hook looks at it.
    uses: [bool; 4],
}

impl<'a> Hook<'a> {
    pub fn all(module: &'a Module, hooks: &'a Hooks) -> Result<Vec<Self>, String> {
        let (pointer, number) = (module.pointer_type(0), module.integer_type(64));
        let signature =
            module.void_type().function(&[pointer, module.word_type(), number, pointer]);
        let mut all = Vec::new();
        for watcher in &hooks.watchers {
            for (name, is_for_stores) in [(&watcher.on_load, false), (&watcher.on_store, true)] {
                let Some(name) = name else { continue };
                let function = module.function(name).filter(|it| it.signature() == signature);
                let function = function.ok_or("a hook is not declared as in <memloom.h>")?;
                let function = guard::wrapper(module, name).unwrap_or(function);
                let is_used =
                    |index| function.parameter(index).is_some_and(|it| it.users().next().is_some());
                all.push(Self {
                    function,
                    watcher,
                    is_for_stores,
                    uses: [0, 1, 2, 3].map(is_used),
                });
            }
        }
        Ok(all)
    }

    pub fn takes_address(&self) -> bool {
        self.uses[ADDRESS]
    }
}

pub struct Reporter<'a> {
    pub module: &'a Module,
    hooks: Vec<Hook<'a>>,
    sites: Sites<'a>,
}

/// The loads or the stores of one instruction, and the hooks that want them.
pub struct Site<'a> {
    hooks: Vec<(Function<'a>, [bool; 4])>,
    constant: Value<'a>,
}

impl<'a> Reporter<'a> {
    pub fn new(module: &'a Module, hooks: Vec<Hook<'a>>) -> Self {
        Self { module, hooks, sites: Sites::new(module) }
    }

    /// `None` if no hook wants it.
    pub fn site(&mut self, access: Value<'a>, pointer: Value<'a>, flags: u8) -> Option<Site<'a>> {
        let tag = crate::tags::text_of(self.module, pointer);
        let source = Source { flags, tag, ..sites::source_of(self.module, access) };
        let wanted = self.hooks.iter().filter(|hook| {
            hook.is_for_stores == (flags & Source::STORE != 0) && hook.watcher.wants(&source)
        });
        let hooks: Vec<_> = wanted.map(|hook| (hook.function, hook.uses)).collect();
        let constant = if hooks.iter().any(|(_, uses)| uses[SITE]) {
            let id = self.sites.next_id(&source, &access.block()?.function().value().name());
            self.sites.constant(&source, id)
        } else {
            self.module.pointer_type(0).zero()
        };
        (!hooks.is_empty()).then_some(Site { hooks, constant })
    }
}

impl<'a> Site<'a> {
    pub fn needs_value(&self) -> bool {
        self.hooks.iter().any(|(_, uses)| uses[VALUE])
    }

    /// The value is an integer, and may be missing if no hook needs it.
    pub fn call(&self, place: Place<'a>, address: Value<'a>, size: u64, value: Option<Value<'a>>) {
        let (module, builder) = (place.module, place.builder());
        let number = module.integer_type(64);
        let address = match address.type_of().shape() {
            Shape::Pointer { address_space: segment @ (FS | GS) } => {
                let pointer = module.pointer_type(0);
                let thread = || module.declare("llvm.thread.pointer.p0", pointer.function(&[]));
                let base = if segment == FS { builder.call(thread(), &[]) } else { pointer.zero() };
                builder.offset(base, builder.cast(Opcode::LLVMPtrToInt, address, number))
            }
            _ => place.plain(address),
        };
        let value = value.map_or(number.zero(), |value| builder.resize(value, number, false));
        let all = [address, place.word(size), value, self.constant];
        for (hook, uses) in &self.hooks {
            let argument = |index: usize| match uses[index] {
                true => all[index],
                false => all[index].type_of().poison(),
            };
            builder.call(*hook, &[0, 1, 2, 3].map(argument));
        }
    }
}

/// Where code is added for an access: each addition behind the last, with that access's line.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub module: &'a Module,
    access: Value<'a>,
    next: Value<'a>,
}

impl<'a> Place<'a> {
    pub fn before(module: &'a Module, access: Value<'a>) -> Self {
        Self { module, access, next: access }
    }

    pub fn behind(module: &'a Module, access: Value<'a>) -> Self {
        Self { module, access, next: access.make_place_behind() }
    }

    pub fn refuse(self, what: &str) {
        self.access.error(&format!(
            "hooks cannot report {what}; to go without, mark the function ML_UNHOOKED, or use --hook-skip"
        ));
    }

    /// A pointer to the same bytes, without a tag.
    pub fn plain(self, pointer: Value<'a>) -> Value<'a> {
        match pointer.type_of().shape() {
            Shape::Pointer { address_space: 0 | FS | GS } => pointer,
            _ => {
                self.builder().cast(Opcode::LLVMAddrSpaceCast, pointer, self.module.pointer_type(0))
            }
        }
    }

    pub fn builder(self) -> Builder<'a> {
        self.module.build_before(self.next).like(self.access)
    }

    pub fn word(self, number: u64) -> Value<'a> {
        self.module.word_type().integer(number)
    }

    /// An integer without a sign, as wide as a pointer.
    pub fn to_word(self, number: Value<'a>) -> Value<'a> {
        self.builder().resize(number, self.module.word_type(), false)
    }

    pub fn is_not_zero(self, number: Value<'a>) -> Value<'a> {
        self.builder().compare(Predicate::LLVMIntNE, number, number.type_of().zero())
    }

    pub fn offset(self, address: Value<'a>, bytes: u64) -> Value<'a> {
        if bytes == 0 { address } else { self.builder().offset(address, self.word(bytes)) }
    }

    /// That of the running thread's copy, if each has its own.
    pub fn address_of(self, global: Global<'a>) -> Value<'a> {
        let pointer = self.module.pointer_type(0);
        if !global.is_thread_local() {
            return global.value();
        }
        let of_thread =
            self.module.declare("llvm.threadlocal.address.p0", pointer.function(&[pointer]));
        self.builder().call(of_thread, &[global.value()])
    }

    /// A new local variable.
    pub fn local(self, of: Type<'a>) -> Value<'a> {
        let entry = self.next.block().and_then(|block| block.function().blocks().next());
        let first = entry.and_then(Block::first_place).expect("a place is in a function");
        self.module.build_before(first).allocate(of)
    }

    pub fn only_if(self, condition: Value<'a>, body: impl FnOnce(Self)) {
        match condition.kind() {
            Kind::Integer(0) => {}
            Kind::Integer(_) => body(self),
            _ => body(Self { next: self.next.only_if(self.module, condition), ..self }),
        }
    }

    /// What the body gives if the condition holds, and otherwise the other value.
    pub fn value_if(
        self,
        condition: Value<'a>,
        otherwise: Value<'a>,
        body: impl FnOnce(Self) -> Value<'a>,
    ) -> Value<'a> {
        let block = |place: Value<'a>| place.block().expect("a place is in a block");
        let before = block(self.next);
        let inside = self.next.only_if(self.module, condition);
        let value = body(Self { next: inside, ..self });
        let merged = self.builder().phi(value.type_of());
        merged.add_incoming(otherwise, before);
        merged.add_incoming(value, block(inside));
        merged
    }

    /// A loop whose index goes from zero up to `end`, which is a multiple of the step.
    pub fn repeat(self, end: Value<'a>, step: u64, body: impl FnOnce(Self, Value<'a>)) {
        let (module, word) = (self.module, self.module.word_type());
        self.only_if(self.is_not_zero(end), |place| {
            let before = place.next.block().expect("a place is in a block");
            let (first, behind) = (place.next.split_block(), place.next.split_block());
            first.terminator().inspect(|jump| jump.erase());
            let builder = module.build_in(first).like(self.access);
            let index = builder.phi(word);
            let following = builder.binary(Opcode::LLVMAdd, index, word.integer(step));
            builder.branch(builder.compare(Predicate::LLVMIntNE, following, end), first, behind);
            index.add_incoming(word.zero(), before);
            index.add_incoming(following, first);
            body(Self { next: following, ..self }, index);
        });
    }
}
