//! What instructions do besides giving a value, and how they compute addresses.

use super::{Block, Builder, Function, Opcode, Symbol, Value};
use crate::ffi::{self, Handle, Sink};
use llvm_sys::core as c;
use llvm_sys::prelude::LLVMValueRef;

#[repr(C)]
struct Term {
    index: LLVMValueRef,
    scale: i64,
}

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_instruction_is_observable(instruction: LLVMValueRef) -> bool;
    fn ml_call_touch_only_hidden_state(call: LLVMValueRef, writes: bool);
    fn ml_call_define_result(call: LLVMValueRef);
    fn ml_call_argument_alignment(call: LLVMValueRef, index: u32) -> u64;
    fn ml_offset_terms(offset: LLVMValueRef, sink: Handle, add: Sink<Term>);
}

/// What a `getelementptr` adds to its pointer, in bytes.
pub struct Offset<'a> {
    /// The part that is known now.
    pub constant: i64,
    /// Signed indices, each with its factor.
    pub terms: Vec<(Value<'a>, i64)>,
}

impl<'a> Value<'a> {
    /// Whether the instruction is volatile or atomic, may unwind, or may touch state that is not
    /// in the module's memory. Mere hints to the optimiser do not count.
    pub fn is_observable(self) -> bool {
        // SAFETY: it is an instruction.
        unsafe { ml_instruction_is_observable(self.placed()) }
    }

    /// Says that a call returns, and reads or changes only state that no pointer reaches.
    pub fn touch_only_hidden_state(self, writes: bool) {
        ["nounwind", "willreturn"].iter().for_each(|name| self.add_call_attribute(name));
        // SAFETY: only a call could take the attributes.
        unsafe { ml_call_touch_only_hidden_state(self.0, writes) }
    }

    /// Says that a call's result is neither undefined nor poison.
    pub fn define_result(self) {
        assert!(self.is_call() && self.type_of().is_sized(), "not a call with a result");
        // SAFETY: it is a call.
        unsafe { ml_call_define_result(self.0) }
    }

    /// What a call promises of a pointer that it passes, in bytes.
    pub fn argument_alignment(self, index: usize) -> u64 {
        assert!(index < self.arguments().len(), "no such argument");
        // SAFETY: only a call has arguments.
        unsafe { ml_call_argument_alignment(self.0, index as u32) }
    }

    /// Of a `getelementptr` instruction that gives one pointer.
    pub fn offset(self) -> Option<Offset<'a>> {
        let is_offset = self.block().is_some() && self.opcode() == Some(Opcode::LLVMGetElementPtr);
        (is_offset && self.type_of().is_pointer()).then_some(())?;
        // SAFETY: it is that instruction.
        let mut terms = ffi::collect(|sink, add| unsafe { ml_offset_terms(self.0, sink, add) });
        let constant = terms.pop()?.scale;
        // SAFETY: each index is one of its operands.
        let terms = terms.iter().map(|term| (unsafe { Self::of(term.index) }, term.scale));
        Some(Offset { constant, terms: terms.collect() })
    }
}

impl Function<'_> {
    /// Takes back the promise that a parameter's memory can be read at any time.
    pub fn forbid_speculation_through(self, parameter: usize) {
        assert!(self.parameter(parameter).is_some(), "no such parameter");
        for name in ["dereferenceable", "dereferenceable_or_null"] {
            let (number, kind) = (parameter as u32 + 1, super::attributes::attribute_kind(name));
            // SAFETY: this is a live function with that parameter.
            unsafe { c::LLVMRemoveEnumAttributeAtIndex(self.0.0, number, kind) }
        }
    }

    /// Whether its [convention](Self::convention) is the target's usual one.
    pub fn has_c_calling_convention(self) -> bool {
        self.convention() == super::Convention::C
    }
}

impl Symbol<'_> {
    /// Keeps it from other executables and shared libraries.
    pub fn hide(self) {
        if !self.is_local() {
            // SAFETY: the symbol is alive, and not local.
            unsafe {
                c::LLVMSetVisibility(self.0.0, llvm_sys::LLVMVisibility::LLVMHiddenVisibility)
            }
        }
    }
}

impl<'a> Builder<'a> {
    /// Ends the block with a jump by an integer's value.
    pub fn switch(&self, on: Value<'a>, cases: &[(u64, Block<'a>)], otherwise: Block<'a>) {
        assert!(on.type_of().integer_bits().is_some(), "not an integer");
        // SAFETY: the blocks are alive, and each case is a constant of the integer's type.
        unsafe {
            let switch = c::LLVMBuildSwitch(self.raw, on.0, otherwise.0, cases.len() as u32);
            for &(number, block) in cases {
                c::LLVMAddCase(switch, on.type_of().integer(number).0, block.0);
            }
        }
    }
}
