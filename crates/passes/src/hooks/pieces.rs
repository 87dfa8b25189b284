//! Cuts an access into what hooks take: pieces of 8 bytes from its lowest address, then 4, 2 and 1.

use super::place::Place;
use super::report::Site;
use memloom_llvm::ir::{Kind, Module, Opcode, Shape, Type, Value};

/// Up to this many bytes, each piece gets its own copy of the hook, and above it they share a loop.
const UNROLLING_LIMIT: u64 = 32;
/// A wider value is cut up in memory.
const REGISTER_LIMIT: u64 = 64;

/// A site, if any hook wants it, and where its bytes start.
pub type Range<'site, 'a> = (Option<&'site Site<'a>>, Value<'a>);

/// Offsets and sizes.
fn pieces(length: u64) -> impl Iterator<Item = (u64, u64)> {
    let whole = (0..length / 8).map(|index| (8 * index, 8));
    let rest = [4, 2, 1].into_iter().filter(move |size| length & size != 0);
    whole.chain(rest.map(move |size| (length & !(2 * size - 1), size)))
}

pub fn is_one_piece(module: &Module, of: Type) -> bool {
    match of.shape() {
        Shape::Struct(_) | Shape::Array { .. } | Shape::Other => false,
        Shape::Vector { is_scalable: true, .. } => false,
        _ => matches!(module.store_size(of), 1 | 2 | 4 | 8),
    }
}

impl<'a> Place<'a> {
    /// A value that was loaded from an address or is stored there. Padding in it is not accessed.
    pub fn report_value(self, site: &Site<'a>, address: Value<'a>, value: Value<'a>) {
        let (module, of) = (self.module, value.type_of());
        let part = |index: usize, offset: Value<'a>| {
            let builder = self.builder();
            let (part, address) =
                (builder.extract(value, index as u32), builder.offset(address, offset));
            self.report_value(site, address, part);
        };
        match of.shape() {
            Shape::Struct(fields) => {
                // If one field is scalable, all are of that type.
                let offset = |index: usize| match fields[0].shape() {
                    Shape::Vector { element, length, is_scalable: true } => {
                        self.scaled(index as u64 * module.stride_of(element.vector(length)))
                    }
                    _ => self.word(module.field_offset(of, index)),
                };
                (0..fields.len()).for_each(|index| part(index, offset(index)))
            }
            Shape::Array { element, length }
                if !is_one_piece(module, element) || module.store_size(of) <= REGISTER_LIMIT =>
            {
                (0..length).for_each(|index| {
                    part(index as usize, self.word(index * module.stride_of(element)))
                })
            }
            Shape::Vector { element, length, is_scalable: true } => {
                let bytes = self.scaled(module.store_size(element.vector(length)));
                self.report_through_memory(site, address, value, bytes);
            }
            Shape::Other => self.refuse("an access of a type that only its target knows"),
            _ if module.store_size(of) > REGISTER_LIMIT => {
                self.report_through_memory(site, address, value, self.word(module.store_size(of)))
            }
            _ => {
                let bits = site.needs_value().then(|| self.bits(value));
                for (offset, size) in pieces(module.store_size(of)) {
                    let piece = bits.map(|bits| self.piece(bits, offset, size));
                    site.call(self, self.offset(address, offset), size, piece);
                }
            }
        }
    }

    fn report_through_memory(
        self,
        site: &Site<'a>,
        address: Value<'a>,
        value: Value<'a>,
        length: Value<'a>,
    ) {
        let mut contents = address;
        if site.needs_value() {
            contents = self.local(value.type_of());
            self.builder().store(value, contents, 1);
        }
        self.report_range(&[(Some(site), address)], contents, length);
    }

    /// The number times the factor by which the machine's scalable vectors exceed the shortest.
    pub fn scaled(self, number: u64) -> Value<'a> {
        let (word, builder) = (self.module.word_type(), self.builder());
        let name = format!("llvm.vscale.i{}", self.module.bits_of(word));
        let scale = builder.call(self.module.declare(&name, word.function(&[])), &[]);
        builder.binary(Opcode::LLVMMul, scale, self.word(number))
    }

    /// As an integer. A hook may branch on it, so it is not poison.
    pub fn bits(self, value: Value<'a>) -> Value<'a> {
        let builder = self.builder();
        let value =
            if !matches!(value.kind(), Kind::Integer(_)) { builder.freeze(value) } else { value };
        builder.bits_of(value)
    }

    fn piece(self, bits: Value<'a>, offset: u64, size: u64) -> Value<'a> {
        let builder = self.builder();
        let shifted = match offset {
            0 => bits,
            _ => builder.binary(Opcode::LLVMLShr, bits, bits.type_of().integer(8 * offset)),
        };
        builder.resize(shifted, self.module.integer_type(8 * size as u32), false)
    }

    /// Ranges of one length that have the bytes at `contents`. They take turns, piece by piece.
    pub fn report_range(self, ranges: &[Range<'_, 'a>], contents: Value<'a>, length: Value<'a>) {
        self.report_bytes(ranges, length, &|place, offset, of| {
            let builder = place.builder();
            builder.freeze(builder.load(of, builder.offset(place.plain(contents), offset), 1))
        });
    }

    /// `piece` makes the integer of a type that lies at an offset.
    pub fn report_bytes(
        self,
        ranges: &[Range<'_, 'a>],
        length: Value<'a>,
        piece: &dyn Fn(Self, Value<'a>, Type<'a>) -> Value<'a>,
    ) {
        let wanted = || ranges.iter().filter_map(|&(site, address)| Some((site?, address)));
        if wanted().next().is_none() {
            return;
        }
        let needs_value = wanted().any(|(site, _)| site.needs_value());
        self.for_each_piece(length, &|place, offset, size| {
            let of = self.module.integer_type(8 * size as u32);
            let value = needs_value.then(|| piece(place, offset, of));
            for (site, address) in wanted() {
                site.call(place, place.builder().offset(address, offset), size, value);
            }
        });
    }

    /// `body` gets an offset and a size.
    pub fn for_each_piece(self, length: Value<'a>, body: &dyn Fn(Self, Value<'a>, u64)) {
        let length = self.to_word(length);
        if let Kind::Integer(length @ ..=UNROLLING_LIMIT) = length.kind() {
            return pieces(length).for_each(|(offset, size)| body(self, self.word(offset), size));
        }
        let masked = |mask| self.builder().binary(Opcode::LLVMAnd, length, self.word(mask));
        self.repeat(masked(!7), 8, |place, offset| body(place, offset, 8));
        for size in [4, 2, 1] {
            let offset = masked(!(2 * size - 1));
            self.only_if(self.is_not_zero(masked(size)), |place| body(place, offset, size));
        }
    }
}
