//! How functions are reached: by which symbols and conventions, and from which places.

use super::{Function, Module, Opcode, Symbol, Value};
use crate::ffi::Text;
use llvm_sys::LLVMTailCallKind;
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};

unsafe extern "C" {
    fn ml_symbol_is_near(symbol: LLVMValueRef) -> bool;
    fn ml_function_has_address_taken(function: LLVMValueRef) -> bool;
    fn ml_module_clear_flag(module: LLVMModuleRef, name: Text);
    fn ml_instruction_share_own_location(instruction: LLVMValueRef, other: LLVMValueRef);
}

/// A calling convention, by LLVM's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convention(pub(super) u32);

impl Convention {
    /// The target's usual one.
    pub const C: Self = Self(0);
    /// The one that the optimiser gives functions whose callers it knows.
    pub const FAST: Self = Self(8);

    /// Whether a callee may change every integer register that it may under the C convention of
    /// the same architecture, apart from those for arguments.
    pub fn has_usual_temporaries(self) -> bool {
        // Besides those two: tail, preserve_none, System V, Win64, and the ones for vectors.
        matches!(self.0, 0 | 8 | 18 | 21 | 78..=80 | 97 | 98 | 110)
    }
}

impl Module {
    /// Its assembly outside of functions.
    pub fn assembly(&self) -> String {
        let mut length = 0;
        // SAFETY: the module is alive, and the text is copied at once.
        unsafe {
            let data = c::LLVMGetModuleInlineAsm(self.raw(), &mut length).cast();
            String::from_utf8_lossy(std::slice::from_raw_parts(data, length)).into_owned()
        }
    }

    /// Sets a module flag to zero, if it is there.
    pub fn clear_flag(&self, name: &str) {
        // SAFETY: the module is alive, and LLVM only reads the name.
        unsafe { ml_module_clear_flag(self.raw(), name.into()) }
    }
}

impl Symbol<'_> {
    /// Whether the executable or library that uses it also defines it.
    pub fn is_near(self) -> bool {
        // SAFETY: the symbol is alive.
        unsafe { ml_symbol_is_near(self.0.0) }
    }
}

impl Function<'_> {
    /// Whether the module does anything with it but call it by its name and type.
    pub fn has_address_taken(self) -> bool {
        // SAFETY: this is a live function.
        unsafe { ml_function_has_address_taken(self.0.0) }
    }

    /// How it gets its arguments, and which registers it preserves.
    pub fn convention(self) -> Convention {
        // SAFETY: this is a live function.
        Convention(unsafe { c::LLVMGetFunctionCallConv(self.0.0) })
    }

    /// Each call must get the same, by [`Value::set_call_convention`].
    pub fn set_convention(self, convention: Convention) {
        // SAFETY: this is a live function.
        unsafe { c::LLVMSetFunctionCallConv(self.0.0, convention.0) }
    }

    /// Whether it has a `nest` parameter.
    pub fn has_static_chain(self) -> bool {
        // SAFETY: this is a live function, and only its own parameters are asked.
        unsafe {
            let kind = super::attributes::attribute_kind("nest");
            (1..=c::LLVMCountParams(self.0.0))
                .any(|number| !c::LLVMGetEnumAttributeAtIndex(self.0.0, number, kind).is_null())
        }
    }
}

impl Value<'_> {
    pub(super) fn call(self) -> LLVMValueRef {
        assert!(self.is_call(), "not a call");
        self.0
    }

    /// The convention that a call uses.
    pub fn call_convention(self) -> Convention {
        // SAFETY: it is a call.
        Convention(unsafe { c::LLVMGetInstructionCallConv(self.call()) })
    }

    /// It must be the callee's.
    pub fn set_call_convention(self, convention: Convention) {
        // SAFETY: it is a call.
        unsafe { c::LLVMSetInstructionCallConv(self.call(), convention.0) }
    }

    /// Whether a call's type takes further arguments.
    pub fn is_variadic_call(self) -> bool {
        // SAFETY: it is a call, which has a function's type.
        unsafe { c::LLVMIsFunctionVarArg(c::LLVMGetCalledFunctionType(self.call())) != 0 }
    }

    /// Whether it is a `musttail` call.
    pub fn must_be_tail_call(self) -> bool {
        // SAFETY: only a plain call is asked.
        self.opcode() == Some(Opcode::LLVMCall)
            && unsafe { c::LLVMGetTailCallKind(self.0) }
                == LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    /// It does nothing to a call that must be one.
    pub fn forbid_tail_call(self) {
        if self.opcode() == Some(Opcode::LLVMCall) && !self.must_be_tail_call() {
            // SAFETY: it is a plain call.
            unsafe { c::LLVMSetTailCallKind(self.0, LLVMTailCallKind::LLVMTailCallKindNoTail) }
        }
    }

    /// Gives a call an attribute that LLVM does not know, and keeps through inlining.
    pub fn mark_call(self, name: &str) {
        self.set_call_text(name, "");
    }

    /// Whether it is a call with an attribute from [`Self::mark_call`].
    pub fn is_marked_call(self, name: &str) -> bool {
        self.call_text(name).is_some()
    }

    /// Gives two instructions the source line of this one, in a form that no third has. Machine
    /// instructions inherit it: see [`Provenance`](crate::machine::Provenance). It does nothing in
    /// a function without debug information.
    pub fn share_own_location_with(self, other: Self) {
        // SAFETY: both are instructions in functions.
        unsafe { ml_instruction_share_own_location(self.placed(), other.placed()) }
    }
}
