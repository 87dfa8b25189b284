//! Replaces each access to a window, with a branch for each place that it may have.

use super::bytes::{Mover, Place, convert, is_scalar};
use super::places::{Access, Places};
use super::roots::Roots;
use memloom_llvm::ir::{Function, Kind, Module, Opcode, Type, Value};
use memloom_plan::windows::Bank;
use rustc_hash::FxHashMap;

struct Lowering<'a, 'b> {
    module: &'a Module,
    function: Function<'a>,
    banks: &'b [Bank],
    places: &'b Places<'a>,
    /// The offsets of pointers, as values.
    offsets: FxHashMap<Value<'a>, Value<'a>>,
}

/// The function must have no problems. It leaves local variables for `sroa` to remove.
pub fn run<'a>(module: &'a Module, function: Function<'a>, roots: &Roots) {
    let places = Places::of(module, function, roots);
    let mut lowering = Lowering {
        module,
        function,
        banks: roots.banks,
        places: &places,
        offsets: FxHashMap::default(),
    };
    for &(at, _) in &places.accesses {
        // Its operands may have been replaced since.
        if let Some(access) = Access::of(at) {
            lowering.replace(at, &access);
        }
    }
    for (pointer, _) in roots.pointers(function).into_iter().filter(|(it, _)| it.is_call()) {
        pointer.erase();
    }
}

impl<'a> Lowering<'a, '_> {
    fn variable(&self, of: Type<'a>) -> Value<'a> {
        let first = self.function.instructions().next().expect("it has an access");
        self.module.build_before(first).allocate(of)
    }

    fn replace(&mut self, at: Value<'a>, access: &Access<'a>) {
        let module = self.module;
        if let Access::Distance { to } = *access {
            let offset = self.offset_of(to);
            at.replace_uses_with(module.build_before(at).resize(offset, at.type_of(), true));
            return at.erase();
        }
        let size = access.size(module, at).unwrap_or_default();
        let has_result = matches!(access, Access::Load { .. } | Access::Compare { .. });
        let result = has_result.then(|| self.variable(at.type_of()));
        let is_volatile = at.is_volatile()
            || at.arguments().get(3).is_some_and(|flag| matches!(flag.kind(), Kind::Integer(1)));
        let mut cases = vec![(at, Vec::new())];
        for (position, pointer) in access.pointers().into_iter().enumerate() {
            let mut refined = Vec::new();
            for (before, known) in cases {
                let choices = match self.places.bank(pointer) {
                    Some(bank) => self.branch_on(pointer, bank, before),
                    None => {
                        vec![(
                            before,
                            Place::Memory { pointer, alignment: at.argument_alignment(position) },
                        )]
                    }
                };
                refined
                    .extend(choices.into_iter().map(|(at, it)| (at, [&known[..], &[it]].concat())));
            }
            cases = refined;
        }
        for (before, places) in cases {
            let builder = module.build_before(before).like(at);
            let mover = Mover { builder, banks: self.banks, is_volatile };
            let in_variable = |pointer| Place::Memory { pointer, alignment: 1 };
            match (access, &places[..], result) {
                (Access::Load { .. }, &[from], Some(result)) if is_scalar(module, at) => {
                    let value = convert(&mover.builder, mover.read(from, 0, size), at.type_of());
                    mover.builder.store(value, result, 1);
                }
                (Access::Load { .. }, &[from], Some(result)) => {
                    mover.copy(in_variable(result), from, size);
                }
                (&Access::Store { value, .. }, &[to], _) if is_scalar(module, value) => {
                    let bits = module.integer_type(8 * size as u32);
                    mover.write(to, 0, convert(&mover.builder, value, bits));
                }
                (&Access::Store { value, .. }, &[to], _) => {
                    let variable = self.variable(value.type_of());
                    mover.builder.store(value, variable, 1);
                    mover.copy(to, in_variable(variable), size);
                }
                (Access::Copy { .. }, &[to, from], _) => mover.copy(to, from, size),
                (&Access::Fill { byte, .. }, &[to], _) => mover.fill(to, byte, size),
                (Access::Compare { .. }, &[first, second], Some(result)) => {
                    mover.builder.store(
                        mover.compare(first, second, size, at.type_of()),
                        result,
                        1,
                    );
                }
                _ => {}
            }
        }
        if let Some(result) = result {
            at.replace_uses_with(module.build_before(at).load(at.type_of(), result, 1));
        }
        at.erase();
    }

    /// For each offset that the pointer can have, the instruction before which its code goes.
    fn branch_on(
        &mut self,
        pointer: Value<'a>,
        bank: usize,
        before: Value<'a>,
    ) -> Vec<(Value<'a>, Place<'a>)> {
        let offsets = self.places.offsets(pointer);
        if let [offset] = offsets[..] {
            return vec![(before, Place::Window { bank, offset })];
        }
        let (module, chosen) = (self.module, self.offset_of(pointer));
        let head = before.block().expect("it is in a block");
        let tail = before.split_block();
        head.terminator().inspect(|jump| jump.erase());
        let cases: Vec<_> = offsets.iter().map(|&it| (it, self.function.add_block())).collect();
        module.build_in(head).like(before).switch(chosen, &cases[1..], cases[0].1);
        let jump = |block| module.build_in(block).like(before).jump(tail);
        cases
            .into_iter()
            .map(|(offset, block)| (jump(block), Place::Window { bank, offset }))
            .collect()
    }

    /// Computes a pointer's offset alongside the pointer.
    fn offset_of(&mut self, pointer: Value<'a>) -> Value<'a> {
        let word = self.module.word_type();
        if let Some(&known) = self.offsets.get(&pointer) {
            return known;
        } else if let [offset] = self.places.offsets(pointer)[..] {
            return word.integer(offset);
        } else if self.places.bank(pointer).is_none() {
            // The program does not use it on this path.
            return word.poison();
        }
        let (builder, operands) = (self.module.build_before(pointer), pointer.operands());
        let value = match (pointer.opcode(), pointer.offset()) {
            (_, Some(offset)) => {
                let add = |sum, term| builder.binary(Opcode::LLVMAdd, sum, term);
                let terms = offset.terms.into_iter().map(|(index, scale)| {
                    let index = builder.resize(index, word, true);
                    builder.binary(Opcode::LLVMMul, index, word.integer(scale as u64))
                });
                terms.fold(
                    add(self.offset_of(operands[0]), word.integer(offset.constant as u64)),
                    add,
                )
            }
            (Some(Opcode::LLVMPHI), _) => {
                let phi = builder.phi(word);
                self.offsets.insert(pointer, phi);
                for (incoming, block) in pointer.incoming() {
                    phi.add_incoming(self.offset_of(incoming), block);
                }
                phi
            }
            (Some(Opcode::LLVMSelect), _) => builder.select(
                operands[0],
                self.offset_of(operands[1]),
                self.offset_of(operands[2]),
            ),
            _ => builder.freeze(self.offset_of(operands[0])),
        };
        self.offsets.insert(pointer, value);
        value
    }
}
