//! What LLVM's analyses say about IR, and remarks about what a pass did with it.

use super::{Function, Module, Opcode, Predicate, Type, Value};
use crate::ffi::{self, Handle, ModuleContext, Sink, Text};
use llvm_sys::core as c;
use llvm_sys::prelude::LLVMValueRef;
use std::ffi::{CStr, c_char};

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_aliases(context: &ModuleContext, function: LLVMValueRef) -> Handle;
    fn ml_aliases_effect(aliases: Handle, instruction: LLVMValueRef, access: LLVMValueRef) -> u8;
    fn ml_instruction_touches_memory(instruction: LLVMValueRef) -> bool;
    fn ml_instruction_comes_before(first: LLVMValueRef, second: LLVMValueRef) -> bool;
    fn ml_value_objects(pointer: LLVMValueRef, sink: Handle, add: Sink<LLVMValueRef>);
    fn ml_instruction_drop_assumptions(instruction: LLVMValueRef);
    fn ml_value_small_integer(value: LLVMValueRef, number: &mut u64) -> bool;
    fn ml_value_is_disjoint(value: LLVMValueRef) -> bool;
    fn ml_function_type_is_signed(function: LLVMValueRef, index: u32) -> bool;
    fn ml_instruction_remark(
        at: LLVMValueRef,
        is_missed: bool,
        pass: *const c_char,
        name: Text,
        message: Text,
    );
}

/// Alias analysis of one function, whose blocks and edges must stay as they are meanwhile.
pub struct Aliases<'a> {
    raw: Handle,
    function: Function<'a>,
}

/// For `-Rpass=PASS` or `-Rpass-missed=PASS`, and for optimisation records.
pub struct Remark<'text> {
    /// The name that those options match.
    pub pass: &'static CStr,
    /// The kind of remark, in optimisation records.
    pub name: &'text str,
    /// It says what the pass could not do.
    pub is_missed: bool,
    /// For the user.
    pub message: &'text str,
}

impl Module {
    /// Runs `inspect` with the alias analysis of each defined function that is wanted.
    pub fn each_with_aliases(
        &mut self,
        is_wanted: impl Fn(Function) -> bool,
        mut inspect: impl for<'a> FnMut(&'a Module, Aliases<'a>),
    ) {
        for function in self.functions().filter(|&each| !each.is_declaration() && is_wanted(each)) {
            // SAFETY: a mutable module is a running pass's, whose context is complete. Only what
            // needs a mutable module can free the analysis.
            let raw = unsafe { ml_aliases(&self.0, function.0.0) };
            inspect(self, Aliases { raw, function });
        }
    }
}

impl<'a> Aliases<'a> {
    /// The function that it is of.
    pub fn function(&self) -> Function<'a> {
        self.function
    }

    /// Whether an instruction may read, and whether it may write, what a load or a store reaches.
    pub fn effect(&self, instruction: Value<'a>, access: Value<'a>) -> (bool, bool) {
        let is_here =
            |each: Value| each.block().is_some_and(|it| it.function().0.0 == self.function.0.0);
        assert!(is_here(instruction) && is_here(access), "not in this function");
        assert!(matches!(access.opcode(), Some(Opcode::LLVMLoad | Opcode::LLVMStore)));
        // SAFETY: the analysis is alive, and is of the function that both instructions are in.
        let effect = unsafe { ml_aliases_effect(self.raw, instruction.0, access.0) };
        (effect & 1 != 0, effect & 2 != 0)
    }
}

impl Type<'_> {
    /// The integer type of that width, in this type's context.
    pub fn resized(self, bits: u32) -> Self {
        assert!((1..=1 << 23).contains(&bits), "LLVM has no such integer");
        // SAFETY: the context is alive, and the width is in range.
        unsafe { Self::of(c::LLVMIntTypeInContext(self.context(), bits)) }
    }
}

impl Function<'_> {
    /// By its debug information. `None` stands for the result.
    pub fn has_signed_type(self, parameter: Option<usize>) -> bool {
        // SAFETY: this is a live function, and C++ checks the index.
        unsafe { ml_function_type_is_signed(self.0.0, parameter.map_or(0, |at| at as u32 + 1)) }
    }
}

impl<'a> Value<'a> {
    /// Whether it is an instruction that may read or write memory, or is a fence.
    pub fn touches_memory(self) -> bool {
        // SAFETY: only an instruction is asked.
        self.block().is_some() && unsafe { ml_instruction_touches_memory(self.0) }
    }

    /// Removes flags such as `nsw`, under which an instruction gives poison for some operands.
    pub fn drop_assumptions(self) {
        // SAFETY: it is an instruction.
        unsafe { ml_instruction_drop_assumptions(self.placed()) }
    }

    /// Whether both are in one block, and this is the earlier.
    pub fn comes_before(self, other: Self) -> bool {
        // SAFETY: only instructions of one block are compared.
        self.block().is_some()
            && self.block() == other.block()
            && unsafe { ml_instruction_comes_before(self.0, other.0) }
    }

    /// The variables, parameters and other sources that a pointer may be derived from.
    pub fn underlying_objects(self) -> Vec<Self> {
        assert!(self.type_of().is_pointer(), "not a pointer");
        // SAFETY: the value is a live pointer, and so is all that it is derived from.
        unsafe {
            let objects = ffi::collect(|sink, add| ml_value_objects(self.0, sink, add));
            objects.into_iter().map(|object| Self::of(object)).collect()
        }
    }

    /// Whether it is an `or` of values that have no bit in common, and so is also their sum.
    pub fn is_disjoint_or(self) -> bool {
        // SAFETY: the value is alive.
        unsafe { ml_value_is_disjoint(self.0) }
    }

    /// An integer constant of any width whose value, without a sign, fits 64 bits.
    pub fn as_small_integer(self) -> Option<u64> {
        let mut number = 0;
        // SAFETY: the value is alive.
        unsafe { ml_value_small_integer(self.0, &mut number) }.then_some(number)
    }

    /// Of a comparison of integers.
    pub fn predicate(self) -> Option<Predicate> {
        // SAFETY: only such a comparison is asked.
        (self.opcode() == Some(Opcode::LLVMICmp))
            .then(|| unsafe { c::LLVMGetICmpPredicate(self.0) })
    }

    /// Reports a remark at its source line, if the user has asked for those of that pass.
    pub fn remark(self, remark: Remark) {
        let Remark { pass, name, is_missed, message } = remark;
        // SAFETY: it is in a function, the pass's name is static, and LLVM is done with the other
        // texts when it returns.
        unsafe {
            ml_instruction_remark(
                self.placed(),
                is_missed,
                pass.as_ptr(),
                name.into(),
                message.into(),
            )
        }
    }
}
