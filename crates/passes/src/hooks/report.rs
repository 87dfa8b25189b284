//! The calls of the hooks: which of them want an access, and the arguments that each gets.

use super::guard;
use super::place::{FS, GS, Place};
use crate::sites::{self, Sites};
use memloom_llvm::ir::{Function, Module, Opcode, Shape, Value};
use memloom_plan::hooks::{Hooks, Watcher};
use memloom_records::Source;

const ADDRESS: usize = 0;
const VALUE: usize = 2;
const SITE: usize = 3;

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
                let null = module.pointer_type(0).zero();
                let base = if segment == FS { place.thread_pointer() } else { null };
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
