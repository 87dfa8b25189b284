//! Turns tagged copies and fills into loads and stores. A library routine's would have no tags.

use super::{pin, select};
use memloom_llvm::ir::{Builder, Function, Kind, Module, Opcode, Predicate, Value};
use memloom_plan::Plan;

/// A constant length of up to this many pieces needs no loop.
const UNROLLED_PIECES: u64 = 16;

struct Copy<'a> {
    module: &'a Module,
    call: Value<'a>,
    to: Value<'a>,
    /// A pointer, or the byte to fill with.
    from: Value<'a>,
    is_volatile: bool,
}

pub fn expand<'a>(module: &'a Module, function: Function<'a>, plan: &Plan) {
    let is_tagged = |call: &Value| call.arguments().into_iter().any(pin::is_tagged);
    let calls = function.instructions().filter(|each| each.is_copy_or_fill()).filter(is_tagged);
    // From the end, since splitting a block moves all that is behind the place.
    for call in calls.collect::<Vec<_>>().into_iter().rev() {
        let [to, from, length, is_volatile] = call.arguments()[..] else { continue };
        let is_volatile = !matches!(is_volatile.kind(), Kind::Integer(0));
        let copy = Copy { module, call, to, from, is_volatile };
        copy.expand(length, copy.widest_piece(plan));
        call.erase();
    }
}

impl<'a> Copy<'a> {
    /// A side whose tag selects instructions decides; the code generator splits the other if it must.
    fn widest_piece(&self, plan: &Plan) -> u64 {
        let word = self.module.store_size(self.module.word_type());
        let sides = self.call.address_operands().iter().map(|&side| {
            let tags = pin::tags_of(self.module, self.call.arguments()[side]).unwrap_or_default();
            (select::choices(plan, &tags, side == 0).is_empty(), self.call.argument_alignment(side))
        });
        sides.min().map_or(1, |(_, alignment)| alignment.min(word))
    }

    fn expand(&self, length: Value<'a>, widest: u64) {
        let word = self.module.word_type();
        let may_overlap =
            self.call.callee().is_some_and(|it| it.name().starts_with("llvm.memmove"));
        let builder = self.module.build_before(self.call);
        let length = builder.resize(length, word, false);
        if let Kind::Integer(length) = length.kind()
            && length <= UNROLLED_PIECES * widest
        {
            return self.straight(0..length, widest, may_overlap);
        }
        let and = |mask: u64| builder.binary(Opcode::LLVMAnd, length, word.integer(mask));
        let (whole, rest) = (and(!(widest - 1)), and(widest - 1));
        // The widest pieces that the rest is known to consist of.
        let narrow = 1 << self.module.trailing_zeros(length).min(widest.ilog2());
        let mut runs = vec![(word.zero(), whole, widest)];
        runs.extend((narrow < widest).then_some((whole, rest, narrow)));
        if !may_overlap {
            return runs.into_iter().for_each(|run| self.repeat(self.call, run, false));
        }
        let [to, from] = [self.to, self.from]
            .map(|pointer| builder.cast(Opcode::LLVMPtrToInt, pin::plain(&builder, pointer), word));
        let [upwards, downwards] = [Predicate::LLVMIntULE, Predicate::LLVMIntUGT]
            .map(|predicate| builder.compare(predicate, to, from));
        let place = self.call.only_if(self.module, upwards);
        runs.iter().for_each(|&run| self.repeat(place, run, false));
        let place = self.call.only_if(self.module, downwards);
        runs.iter().rev().for_each(|&run| self.repeat(place, run, true));
    }

    fn straight(&self, mut ahead: std::ops::Range<u64>, widest: u64, loads_first: bool) {
        let builder = self.module.build_before(self.call);
        let mut held = Vec::new();
        while !ahead.is_empty() {
            let bytes = widest.min(1 << (ahead.end - ahead.start).ilog2());
            let offset = self.module.word_type().integer(ahead.start);
            held.push((self.read(&builder, offset, bytes), offset, bytes));
            ahead.start += bytes;
            if !loads_first || ahead.is_empty() {
                held.drain(..)
                    .for_each(|(value, offset, bytes)| self.write(&builder, value, offset, bytes));
            }
        }
    }

    /// A loop before `place`, over `length` bytes from `start`, in pieces of `bytes`.
    fn repeat(&self, place: Value<'a>, run: (Value<'a>, Value<'a>, u64), is_downwards: bool) {
        let (module, (start, length, bytes)) = (self.module, run);
        let (word, builder) = (module.word_type(), module.build_before(place));
        let end = builder.binary(Opcode::LLVMAdd, start, length);
        let (first, last) = if is_downwards { (end, start) } else { (start, end) };
        let head = place.block().expect("the place is in a block");
        let (tail, body) = (place.split_block(), head.function().add_block());
        head.terminator().inspect(|jump| jump.erase());
        let builder = module.build_in(head).like(self.call);
        builder.branch(builder.compare(Predicate::LLVMIntEQ, length, word.zero()), tail, body);

        let builder = module.build_in(body).like(self.call);
        let current = builder.phi(word);
        let step = if is_downwards { Opcode::LLVMSub } else { Opcode::LLVMAdd };
        let next = builder.binary(step, current, word.integer(bytes));
        let offset = if is_downwards { next } else { current };
        self.write(&builder, self.read(&builder, offset, bytes), offset, bytes);
        builder.branch(builder.compare(Predicate::LLVMIntEQ, next, last), tail, body);
        current.add_incoming(first, head);
        current.add_incoming(next, body);
    }

    fn alignment(&self, side: usize, bytes: u64) -> u32 {
        self.call.argument_alignment(side).min(bytes) as u32
    }

    fn read(&self, builder: &Builder<'a>, offset: Value<'a>, bytes: u64) -> Value<'a> {
        let piece = self.module.integer_type(8 * bytes as u32);
        if !self.from.type_of().is_pointer() {
            let ones = piece.integer(u64::MAX / 0xff);
            return builder.binary(Opcode::LLVMMul, builder.resize(self.from, piece, false), ones);
        }
        let pointer = pin::offset(builder, self.from, offset);
        let load = builder.load(piece, pointer, self.alignment(1, bytes));
        load.set_volatile(self.is_volatile);
        load
    }

    fn write(&self, builder: &Builder<'a>, value: Value<'a>, offset: Value<'a>, bytes: u64) {
        let pointer = pin::offset(builder, self.to, offset);
        builder.store(value, pointer, self.alignment(0, bytes)).set_volatile(self.is_volatile);
    }
}
