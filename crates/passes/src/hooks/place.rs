//! Adds code beside an instruction: values, conditions and loops.

use memloom_llvm::ir::{
    Block, Builder, Global, Kind, Module, Opcode, Predicate, Shape, Type, Value,
};

/// The address spaces in which a pointer is an offset into one of x86's segments.
pub const GS: u32 = 256;
pub const FS: u32 = 257;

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

    pub fn thread_pointer(self) -> Value<'a> {
        let signature = self.module.pointer_type(0).function(&[]);
        self.builder().call(self.module.declare("llvm.thread.pointer.p0", signature), &[])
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
