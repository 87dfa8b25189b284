//! What a call may do, what it passes in memory, and inlining.

use super::attributes::attribute_kind;
use super::{Block, Function, Kind, Module, Opcode, Type, Value, instruction, present};
use crate::ffi::{ModuleContext, Text};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};

unsafe extern "C" {
    fn ml_module_inline_calls(context: &ModuleContext, callee: LLVMValueRef);
    fn ml_call_reaches_memory(call: LLVMValueRef) -> bool;
    fn ml_invoke_split_normal_edge(invoke: LLVMValueRef) -> LLVMBasicBlockRef;
}

impl Module {
    /// Inlines a function wherever the caller is compiled for all the instructions that it needs.
    pub fn inline_calls_to(&mut self, name: &str) {
        instruction::free_erased();
        if let Some(callee) = self.function(name).filter(|callee| !callee.is_declaration()) {
            // SAFETY: a mutable module is a running pass's, whose context is complete. No other
            // handle exists, and the callee has a body.
            unsafe { ml_module_inline_calls(&self.0, callee.0.0) }
        }
    }

    /// Such as `x86_64-unknown-linux-gnu`.
    pub fn triple(&self) -> String {
        // SAFETY: the module is alive, and the text is copied at once.
        unsafe { std::ffi::CStr::from_ptr(c::LLVMGetTarget(self.raw())) }.to_string_lossy().into()
    }
}

impl<'a> Function<'a> {
    /// Whether it is one of LLVM's own, whose names start with `llvm.`.
    pub fn is_intrinsic(self) -> bool {
        self.0.name().starts_with("llvm.")
    }

    /// LLVM's number for its [convention](Self::convention).
    pub fn calling_convention(self) -> u32 {
        self.convention().0
    }

    /// Whether the dynamic linker calls it to choose among the versions of another.
    pub fn is_resolver(self) -> bool {
        // SAFETY: each user is alive.
        self.0.users().any(|user| unsafe { !c::LLVMIsAGlobalIFunc(user.0).is_null() })
    }

    /// The parameters that point to a copy made by the call, with the types of the copies.
    pub fn copied_parameters(self) -> Vec<(Value<'a>, Type<'a>)> {
        // SAFETY: this is a live function, and the attribute is one that holds a type.
        let copied = |(parameter, number)| unsafe {
            let found = c::LLVMGetEnumAttributeAtIndex(self.0.0, number, attribute_kind("byval"));
            Some((parameter, Type::of(c::LLVMGetTypeAttributeValue(present(found)?))))
        };
        self.parameters().zip(1..).filter_map(copied).collect()
    }
}

impl<'a> Value<'a> {
    /// Of a direct call.
    pub fn called_function(self) -> Option<Function<'a>> {
        if let Kind::Function(function) = self.callee()?.kind() { Some(function) } else { None }
    }

    /// The text and the constraints of the inline assembly that a call runs.
    pub fn called_assembly(self) -> Option<[String; 2]> {
        // SAFETY: only inline assembly is asked for its texts, which are copied at once.
        unsafe {
            let assembly = present(c::LLVMIsAInlineAsm(self.callee()?.0))?;
            Some([c::LLVMGetInlineAsmAsmString, c::LLVMGetInlineAsmConstraintString].map(|get| {
                let mut length = 0;
                let data = get(assembly, &mut length).cast();
                Text { data, length }.as_str().to_owned()
            }))
        }
    }

    /// Whether it is a call that may read or write memory which the module can address.
    pub fn call_reaches_memory(self) -> bool {
        // SAFETY: only a call is asked.
        self.is_call() && unsafe { ml_call_reaches_memory(self.0) }
    }

    /// The arguments that point to what a call copies for its callee, with the types of that.
    pub fn copied_arguments(self) -> Vec<(Self, Type<'a>)> {
        // SAFETY: only a call has arguments, and the attribute is one that holds a type.
        let copied = |(argument, number)| unsafe {
            let found = c::LLVMGetCallSiteEnumAttribute(self.0, number, attribute_kind("byval"));
            Some((argument, Type::of(c::LLVMGetTypeAttributeValue(present(found)?))))
        };
        self.arguments().into_iter().zip(1..).filter_map(copied).collect()
    }

    /// The instruction before which code goes that is to follow this one. An invoke gets a block
    /// on its normal edge, and a call stops being a tail call.
    pub fn make_place_behind(self) -> Self {
        // SAFETY: each accessor follows the test for its class, and the new block stays.
        let place = unsafe {
            match self.opcode() {
                Some(Opcode::LLVMInvoke) => {
                    Block::new(ml_invoke_split_normal_edge(self.0)).and_then(Block::terminator)
                }
                Some(Opcode::LLVMCall) => {
                    c::LLVMSetTailCall(self.0, 0);
                    self.next()
                }
                _ => self.next(),
            }
        };
        place.expect("nothing can follow")
    }
}
