//! Reads and writes any bytes of a window by moves of whole cells, with shifts and masks around them.
//! All targets are little-endian.

use super::moves::{Cell, cell_type};
use memloom_llvm::ir::{Builder, Module, Opcode, Predicate, Shape, Type, Value};
use memloom_plan::windows::Bank;

/// Where bytes lie.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Window { bank: usize, offset: u64 },
    Memory { pointer: Value<'a>, alignment: u64 },
}

/// Whether [`convert`] takes it.
pub fn is_scalar(module: &Module, value: Value) -> bool {
    let of = value.type_of();
    match of.shape() {
        Shape::Integer { .. } | Shape::Pointer { .. } => true,
        Shape::Float => module.bits_of(of) == 8 * module.store_size(of),
        _ => false,
    }
}

/// Between an integer and any scalar, keeping the bits.
pub fn convert<'a>(builder: &Builder<'a>, value: Value<'a>, to: Type<'a>) -> Value<'a> {
    match (value.type_of().shape(), to.shape()) {
        (Shape::Integer { .. }, Shape::Integer { .. }) => builder.resize(value, to, false),
        (Shape::Pointer { .. }, _) => builder.cast(Opcode::LLVMPtrToInt, value, to),
        (_, Shape::Pointer { .. }) => builder.cast(Opcode::LLVMIntToPtr, value, to),
        _ => builder.cast(Opcode::LLVMBitCast, value, to),
    }
}

pub struct Mover<'a, 'b> {
    pub builder: Builder<'a>,
    pub banks: &'b [Bank],
    pub is_volatile: bool,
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

    pub fn read(&self, place: Place<'a>, plus: u64, size: u64) -> Value<'a> {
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
    pub fn write(&self, place: Place<'a>, plus: u64, value: Value<'a>) {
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
    pub fn copy(&self, to: Place<'a>, from: Place<'a>, size: u64) {
        let mut pieces = self.pieces_of_either(to, from, size);
        if let [Place::Window { offset: target, .. }, Place::Window { offset, .. }] = [to, from]
            && offset < target
        {
            pieces.reverse();
        }
        for piece in pieces {
            self.write(to, piece.in_access, self.read(from, piece.in_access, piece.size));
        }
    }

    /// As `memcmp` does. One of the places is in a window.
    pub fn compare(
        &self,
        first: Place<'a>,
        second: Place<'a>,
        size: u64,
        of: Type<'a>,
    ) -> Value<'a> {
        let (builder, wide) = (&self.builder, self.integer(8));
        let swap = builder.module.declare("llvm.bswap.i64", wide.function(&[wide]));
        self.pieces_of_either(first, second, size).iter().rfold(of.zero(), |later, piece| {
            let values = [first, second].map(|place| self.read(place, piece.in_access, piece.size));
            let [a, b] = values.map(|it| builder.call(swap, &[builder.resize(it, wide, false)]));
            let is_less = builder.compare(Predicate::LLVMIntULT, a, b);
            let order = builder.select(is_less, of.integer(u64::MAX), of.integer(1));
            builder.select(
                builder.compare(Predicate::LLVMIntEQ, values[0], values[1]),
                later,
                order,
            )
        })
    }

    fn pieces_of_either(&self, first: Place<'a>, second: Place<'a>, size: u64) -> Vec<Piece> {
        match (first, second) {
            (Place::Window { bank, offset }, _) | (_, Place::Window { bank, offset }) => {
                self.pieces(bank, offset, size)
            }
            _ => Vec::new(),
        }
    }

    pub fn fill(&self, to: Place<'a>, byte: Value<'a>, size: u64) {
        let Place::Window { bank, offset } = to else { return };
        for piece in self.pieces(bank, offset, size) {
            let once = self.field(byte, [0, 1], [0, piece.size]);
            let ones = once.type_of().integer(u64::MAX / 0xff);
            self.write(to, piece.in_access, self.builder.binary(Opcode::LLVMMul, once, ones));
        }
    }
}
