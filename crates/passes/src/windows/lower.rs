//! Turns each access to a window into moves of whole cells, and the shifts and masks around them.
//! All targets are little-endian.

use super::moves::{Cell, cell_type};
use super::places::{Access, Places};
use super::roots::Roots;
use memloom_llvm::ir::{Builder, Function, Kind, Module, Opcode, Shape, Type, Value};
use memloom_plan::windows::Bank;
use rustc_hash::FxHashMap;

/// Where bytes lie.
#[derive(Clone, Copy)]
enum Place<'a> {
    Window { bank: usize, offset: u64 },
    Memory { pointer: Value<'a>, alignment: u64 },
}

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
        let size = access.size(module, at).unwrap_or_default();
        let result = matches!(access, Access::Load { .. }).then(|| self.variable(at.type_of()));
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

/// Whether [`convert`] takes it.
fn is_scalar(module: &Module, value: Value) -> bool {
    let of = value.type_of();
    match of.shape() {
        Shape::Integer { .. } | Shape::Pointer { .. } => true,
        Shape::Float => module.bits_of(of) == 8 * module.store_size(of),
        _ => false,
    }
}

/// Between an integer and any scalar, keeping the bits.
fn convert<'a>(builder: &Builder<'a>, value: Value<'a>, to: Type<'a>) -> Value<'a> {
    match (value.type_of().shape(), to.shape()) {
        (Shape::Integer { .. }, Shape::Integer { .. }) => builder.resize(value, to, false),
        (Shape::Pointer { .. }, _) => builder.cast(Opcode::LLVMPtrToInt, value, to),
        (_, Shape::Pointer { .. }) => builder.cast(Opcode::LLVMIntToPtr, value, to),
        _ => builder.cast(Opcode::LLVMBitCast, value, to),
    }
}

struct Mover<'a, 'b> {
    builder: Builder<'a>,
    banks: &'b [Bank],
    is_volatile: bool,
}

/// The part of an access that lies in one cell. All are counts of bytes.
struct Piece {
    cell: Cell,
    in_cell: u64,
    in_access: u64,
    size: u64,
}

impl<'a> Mover<'a, '_> {
    fn integer(&self, bytes: u64) -> Type<'a> {
        self.builder.module.integer_type(8 * bytes as u32)
    }

    fn shift(&self, opcode: Opcode, value: Value<'a>, bytes: u64) -> Value<'a> {
        self.builder.binary(opcode, value, value.type_of().integer(8 * bytes))
    }

    /// `size` bytes of a value from `from` on, at `to` in a value of `width` bytes that is otherwise zero.
    fn field(&self, value: Value<'a>, [from, size]: [u64; 2], [to, width]: [u64; 2]) -> Value<'a> {
        let lowest = self.shift(Opcode::LLVMLShr, value, from);
        let alone = self.builder.resize(lowest, self.integer(size), false);
        self.shift(Opcode::LLVMShl, self.builder.resize(alone, self.integer(width), false), to)
    }

    fn pieces(&self, bank: usize, offset: u64, size: u64) -> Vec<Piece> {
        let (width, end) = (u64::from(self.banks[bank].cell_bytes), offset + size);
        let piece = |number: u64| {
            let start = offset.max(number * width);
            Piece {
                cell: Cell { bank, number: number as u32 },
                in_cell: start % width,
                in_access: start - offset,
                size: end.min((number + 1) * width) - start,
            }
        };
        (offset / width..end.div_ceil(width)).map(piece).filter(|it| it.size > 0).collect()
    }

    fn read_cell(&self, cell: Cell) -> Value<'a> {
        let value = cell.transfer(&self.builder, self.banks, None, self.is_volatile);
        convert(&self.builder, value, self.integer(self.banks[cell.bank].cell_bytes.into()))
    }

    /// A pointer to memory `plus` bytes on, and its alignment.
    fn address(&self, pointer: Value<'a>, alignment: u64, plus: u64) -> (Value<'a>, u32) {
        let bytes = self.builder.module.word_type().integer(plus);
        (self.builder.offset(pointer, bytes), 1 << (alignment | plus | 16).trailing_zeros())
    }

    fn read(&self, place: Place<'a>, plus: u64, size: u64) -> Value<'a> {
        match place {
            Place::Memory { pointer, alignment } => {
                let (pointer, alignment) = self.address(pointer, alignment, plus);
                let load = self.builder.load(self.integer(size), pointer, alignment);
                load.set_volatile(self.is_volatile);
                load
            }
            Place::Window { bank, offset } => {
                let fields = self.pieces(bank, offset + plus, size).into_iter().map(|piece| {
                    let whole = self.read_cell(piece.cell);
                    self.field(whole, [piece.in_cell, piece.size], [piece.in_access, size])
                });
                let join = |low, high| self.builder.binary(Opcode::LLVMOr, low, high);
                fields.fold(self.integer(size).zero(), join)
            }
        }
    }

    /// The value is an integer of whole bytes.
    fn write(&self, place: Place<'a>, plus: u64, value: Value<'a>) {
        let builder = &self.builder;
        let (bank, offset) = match place {
            Place::Window { bank, offset } => (bank, offset),
            Place::Memory { pointer, alignment } => {
                let (pointer, alignment) = self.address(pointer, alignment, plus);
                return builder.store(value, pointer, alignment).set_volatile(self.is_volatile);
            }
        };
        // In memory, padding or poison in one field does no harm to the next.
        let value = builder.freeze(value);
        let width = u64::from(self.banks[bank].cell_bytes);
        for piece in self.pieces(bank, offset + plus, builder.module.store_size(value.type_of())) {
            let mut whole =
                self.field(value, [piece.in_access, piece.size], [piece.in_cell, width]);
            if piece.size < width {
                let others = !((u64::MAX >> (64 - 8 * piece.size)) << (8 * piece.in_cell));
                let others = whole.type_of().integer(others);
                let kept = builder.binary(Opcode::LLVMAnd, self.read_cell(piece.cell), others);
                whole = builder.binary(Opcode::LLVMOr, kept, whole);
            }
            let whole = convert(builder, whole, cell_type(builder.module, &self.banks[bank]));
            piece.cell.transfer(builder, self.banks, Some(whole), self.is_volatile);
        }
    }

    /// As `memmove` does. One of the places is in a window.
    fn copy(&self, to: Place<'a>, from: Place<'a>, size: u64) {
        let ((Place::Window { bank, offset }, _) | (_, Place::Window { bank, offset })) =
            (to, from)
        else {
            return;
        };
        let mut pieces = self.pieces(bank, offset, size);
        if matches!(from, Place::Window { offset: source, .. } if source < offset) {
            pieces.reverse();
        }
        for piece in pieces {
            self.write(to, piece.in_access, self.read(from, piece.in_access, piece.size));
        }
    }

    fn fill(&self, to: Place<'a>, byte: Value<'a>, size: u64) {
        let Place::Window { bank, offset } = to else { return };
        for piece in self.pieces(bank, offset, size) {
            let once = self.field(byte, [0, 1], [0, piece.size]);
            let ones = once.type_of().integer(u64::MAX / 0xff);
            self.write(to, piece.in_access, self.builder.binary(Opcode::LLVMMul, once, ones));
        }
    }
}
