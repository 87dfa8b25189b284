//! Makes instructions. Where all operands are constants, the result may be one too.
//!
//! Operands that LLVM would crash on are a panic here. Other mistakes are for [`Module::verify`].

use super::instruction::ml_instruction_location_or_default;
use super::{Block, Function, Module, Opcode, Predicate, Shape, Type, Value};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMBuilderRef, LLVMValueRef};
use std::ffi::c_char;

unsafe extern "C" {
    fn ml_build_atomic_result(builder: LLVMBuilderRef, update: LLVMValueRef) -> LLVMValueRef;
}

const UNNAMED: *const c_char = c"".as_ptr();

/// Adds instructions at one place. It comes from [`Module::build_before`] and its fellows.
pub struct Builder<'a> {
    pub(crate) raw: LLVMBuilderRef,
    /// The module that it adds to.
    pub module: &'a Module,
}

/// As in LLVM's `asm` expression.
#[derive(Clone, Copy)]
pub struct InlineAssembly<'text> {
    /// With `$0`, `$1` and so on for the operands.
    pub text: &'text str,
    /// Such as `=r,r,~{memory}`.
    pub constraints: &'text str,
    /// It stays even if nothing uses its result.
    pub has_side_effects: bool,
}

impl Module {
    /// It adds to the end of a block, with no source line.
    pub fn build_in<'a>(&'a self, block: Block<'a>) -> Builder<'a> {
        // SAFETY: the context and the block outlive the builder.
        unsafe {
            let raw = c::LLVMCreateBuilderInContext(self.context());
            c::LLVMPositionBuilderAtEnd(raw, block.0);
            Builder { raw, module: self }
        }
    }

    /// It adds before an instruction, with that one's source line.
    pub fn build_before<'a>(&'a self, place: Value<'a>) -> Builder<'a> {
        let builder = self.build_in(place.block().expect("not an instruction in a block"));
        // SAFETY: the builder is alive, and the place is in a block.
        unsafe { c::LLVMPositionBuilderBefore(builder.raw, place.0) };
        builder.like(place)
    }

    /// It adds behind an instruction that neither starts nor ends a block, with its source line.
    pub fn build_behind<'a>(&'a self, place: Value<'a>) -> Builder<'a> {
        self.build_before(place.next().expect("nothing can follow")).like(place)
    }
}

/// By the kinds of the types alone. LLVM folds a cast of a constant before any verifier sees it.
fn can_cast(opcode: Opcode, from: Type, to: Type) -> bool {
    use {Opcode::*, Shape::*};
    let lanes = |of: Type| if let Vector { length, .. } = of.shape() { length } else { 0 };
    let opcodes: &[Opcode] = match (from.lane_type().shape(), to.lane_type().shape()) {
        _ if from == to => return true,
        (Integer { .. } | Float, Integer { .. } | Float) if opcode == LLVMBitCast => return true,
        (Integer { bits }, Integer { bits: fewer }) if fewer < bits => &[LLVMTrunc],
        (Integer { .. }, Integer { .. }) => &[LLVMZExt, LLVMSExt],
        (Integer { .. }, Float) => &[LLVMUIToFP, LLVMSIToFP],
        (Integer { .. }, Pointer { .. }) => &[LLVMIntToPtr],
        (Float, Integer { .. }) => &[LLVMFPToUI, LLVMFPToSI],
        (Float, Float) => &[LLVMFPTrunc, LLVMFPExt],
        (Pointer { .. }, Integer { .. }) => &[LLVMPtrToInt],
        (Pointer { .. }, Pointer { .. }) => &[LLVMAddrSpaceCast],
        _ => &[],
    };
    opcodes.contains(&opcode) && lanes(from) == lanes(to)
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the builder.
        unsafe { c::LLVMDisposeBuilder(self.raw) }
    }
}

impl<'a> Builder<'a> {
    /// What it makes gets this instruction's source line.
    pub fn like(self, instruction: Value<'a>) -> Self {
        // SAFETY: the builder is alive, the instruction is in a function, and null clears the line.
        unsafe {
            let location = ml_instruction_location_or_default(instruction.placed());
            c::LLVMSetCurrentDebugLocation2(self.raw, location);
        }
        self
    }

    /// Arithmetic, a shift or a logical operation.
    pub fn binary(&self, opcode: Opcode, left: Value<'a>, right: Value<'a>) -> Value<'a> {
        let binary = Opcode::LLVMAdd as u32..=Opcode::LLVMXor as u32;
        assert!(binary.contains(&(opcode as u32)) && left.type_of() == right.type_of());
        use Opcode::{LLVMFAdd, LLVMFDiv, LLVMFMul, LLVMFRem, LLVMFSub};
        let fits = match left.type_of().lane_type().shape() {
            shape if [LLVMFAdd, LLVMFSub, LLVMFMul, LLVMFDiv, LLVMFRem].contains(&opcode) => {
                shape == Shape::Float
            }
            shape => matches!(shape, Shape::Integer { .. }),
        };
        assert!(fits, "{opcode:?} is not for this type");
        // SAFETY: the opcode takes two operands of this type.
        unsafe { Value::of(c::LLVMBuildBinOp(self.raw, opcode, left.0, right.0, UNNAMED)) }
    }

    /// Of integers or pointers.
    pub fn compare(&self, predicate: Predicate, left: Value<'a>, right: Value<'a>) -> Value<'a> {
        assert!(left.type_of() == right.type_of(), "the types differ");
        let lane = left.type_of().lane_type();
        assert!(lane.is_pointer() || lane.integer_bits().is_some(), "not integers or pointers");
        // SAFETY: the operands are of one type that can be compared.
        unsafe { Value::of(c::LLVMBuildICmp(self.raw, predicate, left.0, right.0, UNNAMED)) }
    }

    /// One of two values, without a branch.
    pub fn select(&self, condition: Value<'a>, yes: Value<'a>, no: Value<'a>) -> Value<'a> {
        assert!(yes.type_of() == no.type_of(), "the types differ");
        assert!(condition.type_of().lane_type().integer_bits() == Some(1), "not a condition");
        // SAFETY: the choices are of one type.
        unsafe { Value::of(c::LLVMBuildSelect(self.raw, condition.0, yes.0, no.0, UNNAMED)) }
    }

    /// Any of LLVM's conversions.
    pub fn cast(&self, opcode: Opcode, value: Value<'a>, to: Type<'a>) -> Value<'a> {
        assert!(can_cast(opcode, value.type_of(), to), "{opcode:?} is not for these types");
        // SAFETY: the opcode is a cast between types of these kinds.
        unsafe { Value::of(c::LLVMBuildCast(self.raw, opcode, value.0, to.0, UNNAMED)) }
    }

    /// Cuts an integer, or extends it.
    pub fn resize(&self, value: Value<'a>, to: Type<'a>, is_signed: bool) -> Value<'a> {
        assert!(value.type_of().integer_bits().and(to.integer_bits()).is_some(), "not integers");
        // SAFETY: both types are integers.
        unsafe {
            Value::of(c::LLVMBuildIntCast2(self.raw, value.0, to.0, is_signed.into(), UNNAMED))
        }
    }

    /// Any value for poison, and otherwise the value itself.
    pub fn freeze(&self, value: Value<'a>) -> Value<'a> {
        // SAFETY: the value is alive.
        unsafe { Value::of(c::LLVMBuildFreeze(self.raw, value.0, UNNAMED)) }
    }

    /// A pointer plus a number of bytes.
    pub fn offset(&self, pointer: Value<'a>, mut bytes: Value<'a>) -> Value<'a> {
        assert!(pointer.type_of().is_pointer() && bytes.type_of().integer_bits().is_some());
        let byte = self.module.integer_type(8).0;
        // SAFETY: one integer indexes a pointer to bytes.
        unsafe { Value::of(c::LLVMBuildGEP2(self.raw, byte, pointer.0, &mut bytes.0, 1, UNNAMED)) }
    }

    /// A local variable.
    pub fn allocate(&self, of: Type<'a>) -> Value<'a> {
        assert!(of.is_sized(), "the type has no size");
        // SAFETY: the type has a size, and the builder is in a function.
        unsafe { Value::of(c::LLVMBuildAlloca(self.raw, of.0, UNNAMED)) }
    }

    /// The alignment is in bytes.
    pub fn load(&self, of: Type<'a>, pointer: Value<'a>, alignment: u32) -> Value<'a> {
        assert!(of.is_sized() && pointer.type_of().is_pointer() && alignment.is_power_of_two());
        // SAFETY: the operands are as a load needs them.
        unsafe {
            let load = c::LLVMBuildLoad2(self.raw, of.0, pointer.0, UNNAMED);
            c::LLVMSetAlignment(load, alignment);
            Value::of(load)
        }
    }

    /// The alignment is in bytes.
    pub fn store(&self, value: Value<'a>, pointer: Value<'a>, alignment: u32) -> Value<'a> {
        assert!(value.type_of().is_sized() && pointer.type_of().is_pointer());
        assert!(alignment.is_power_of_two(), "not an alignment");
        // SAFETY: the operands are as a store needs them.
        unsafe {
            let store = c::LLVMBuildStore(self.raw, value.0, pointer.0);
            c::LLVMSetAlignment(store, alignment);
            Value::of(store)
        }
    }

    /// What an atomic read-modify-write has stored.
    pub fn atomic_result(&self, update: Value<'a>) -> Value<'a> {
        assert!(update.atomic_operation().is_some(), "not a read-modify-write");
        // SAFETY: the builder is alive, and the instruction is of that class.
        unsafe { Value::of(ml_build_atomic_result(self.raw, update.0)) }
    }

    /// A field of a struct, or an element of an array or a vector.
    pub fn extract(&self, whole: Value<'a>, index: u32) -> Value<'a> {
        let length = match whole.type_of().shape() {
            Shape::Struct(fields) => fields.len() as u64,
            Shape::Array { length, .. } => length,
            _ => return self.lane(whole, self.module.integer_type(32).integer(index.into())),
        };
        assert!(u64::from(index) < length, "no such part");
        // SAFETY: the aggregate has that part.
        unsafe { Value::of(c::LLVMBuildExtractValue(self.raw, whole.0, index, UNNAMED)) }
    }

    /// A struct or an array with another value in one of its parts.
    pub fn insert(&self, whole: Value<'a>, part: Value<'a>, index: u32) -> Value<'a> {
        let fits = match whole.type_of().shape() {
            Shape::Struct(fields) => fields.get(index as usize) == Some(&part.type_of()),
            Shape::Array { element, length } => {
                u64::from(index) < length && element == part.type_of()
            }
            _ => false,
        };
        assert!(fits, "no such part");
        // SAFETY: the aggregate has that part, of that type.
        unsafe { Value::of(c::LLVMBuildInsertValue(self.raw, whole.0, part.0, index, UNNAMED)) }
    }

    /// A number, a pointer or a vector, as one integer of its width.
    pub fn bits_of(&self, value: Value<'a>) -> Value<'a> {
        let of = value.type_of();
        let value = match self.without_pointers(of) {
            plain if plain == of => value,
            plain => self.cast(Opcode::LLVMPtrToInt, value, plain),
        };
        self.cast(
            Opcode::LLVMBitCast,
            value,
            self.module.integer_type(self.module.bits_of(of) as u32),
        )
    }

    /// Undoes [`Self::bits_of`].
    pub fn reinterpret(&self, bits: Value<'a>, to: Type<'a>) -> Value<'a> {
        let value = self.cast(Opcode::LLVMBitCast, bits, self.without_pointers(to));
        if value.type_of() == to { value } else { self.cast(Opcode::LLVMIntToPtr, value, to) }
    }

    fn without_pointers(&self, of: Type<'a>) -> Type<'a> {
        match of.shape() {
            Shape::Pointer { .. } => self.module.integer_type(self.module.bits_of(of) as u32),
            Shape::Vector { element, length, .. } => self.without_pointers(element).vector(length),
            _ => of,
        }
    }

    /// An element of a vector.
    pub fn lane(&self, vector: Value<'a>, index: Value<'a>) -> Value<'a> {
        assert!(matches!(vector.type_of().shape(), Shape::Vector { .. }), "not a vector");
        assert!(index.type_of().integer_bits().is_some(), "not an index");
        // SAFETY: an integer indexes a vector.
        unsafe { Value::of(c::LLVMBuildExtractElement(self.raw, vector.0, index.0, UNNAMED)) }
    }

    /// Without any incoming value yet.
    pub fn phi(&self, of: Type<'a>) -> Value<'a> {
        // SAFETY: the type is alive.
        unsafe { Value::of(c::LLVMBuildPhi(self.raw, of.0, UNNAMED)) }
    }

    /// With the callee's calling convention.
    pub fn call(&self, callee: Function<'a>, arguments: &[Value<'a>]) -> Value<'a> {
        let call = self.call_through(callee.signature(), callee.value(), arguments);
        // SAFETY: one is a call, and the other a function.
        unsafe { c::LLVMSetInstructionCallConv(call.0, c::LLVMGetFunctionCallConv(callee.0.0)) };
        call
    }

    /// Calls a pointer, with the C convention.
    pub fn call_through(
        &self,
        signature: Type<'a>,
        callee: Value<'a>,
        arguments: &[Value<'a>],
    ) -> Value<'a> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.type_of()).collect();
        assert!(types.starts_with(&signature.parts().1), "the arguments do not fit");
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.0).collect();
        let (first, count) = (arguments.as_mut_ptr(), arguments.len() as u32);
        // SAFETY: the type is a function's, and the arguments fit it.
        unsafe {
            Value::of(c::LLVMBuildCall2(self.raw, signature.0, callee.0, first, count, UNNAMED))
        }
    }

    /// Calls inline assembly.
    pub fn assembly(
        &self,
        assembly: InlineAssembly,
        result: Type<'a>,
        arguments: &[Value<'a>],
    ) -> Value<'a> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.type_of()).collect();
        let signature = result.function(&types);
        let InlineAssembly { text, constraints, has_side_effects } = assembly;
        // SAFETY: the type is a function's, and LLVM copies both texts.
        let callee = unsafe {
            Value::of(c::LLVMGetInlineAsm(
                signature.0,
                text.as_ptr().cast(),
                text.len(),
                constraints.as_ptr().cast(),
                constraints.len(),
                has_side_effects.into(),
                0,
                llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
                0,
            ))
        };
        self.call_through(signature, callee, arguments)
    }

    /// Ends the block with an unconditional branch.
    pub fn jump(&self, to: Block<'a>) -> Value<'a> {
        // SAFETY: the block is alive.
        unsafe { Value::of(c::LLVMBuildBr(self.raw, to.0)) }
    }

    /// Ends the block with a conditional branch.
    pub fn branch(&self, condition: Value<'a>, yes: Block<'a>, no: Block<'a>) -> Value<'a> {
        assert!(condition.type_of().integer_bits() == Some(1), "not a condition");
        // SAFETY: the blocks are alive, and the condition is one bit.
        unsafe { Value::of(c::LLVMBuildCondBr(self.raw, condition.0, yes.0, no.0)) }
    }

    /// Ends the block with a return.
    pub fn give_back(&self, result: Option<Value<'a>>) -> Value<'a> {
        // SAFETY: any result is alive.
        unsafe {
            Value::of(match result {
                Some(result) => c::LLVMBuildRet(self.raw, result.0),
                None => c::LLVMBuildRetVoid(self.raw),
            })
        }
    }
}

impl<'a> Value<'a> {
    /// Adds code before this instruction that runs only if the condition holds. Returns the
    /// instruction before which that code goes.
    pub fn only_if(self, module: &'a Module, condition: Self) -> Self {
        let head = self.block().expect("not an instruction in a block");
        let (tail, body) = (self.split_block(), head.function().add_block());
        head.terminator().inspect(|jump| jump.erase());
        module.build_in(head).like(self).branch(condition, body, tail);
        module.build_in(body).like(self).jump(tail)
    }
}
