//! Attributes of functions and calls: LLVM's own, by their names, and pairs of texts.

use super::{Function, Type, Value, present};
use crate::ffi::Text;
use llvm_sys::LLVMAttributeFunctionIndex as WHOLE;
use llvm_sys::core as c;
use llvm_sys::prelude::LLVMAttributeRef;
use std::ffi::c_char;

unsafe extern "C" {
    fn ml_attribute_is_flag(kind: u32) -> bool;
}

fn known_kind(name: &str) -> Option<u32> {
    // SAFETY: LLVM only reads the name.
    let kind = unsafe { c::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) };
    (kind != 0).then_some(kind)
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    known_kind(name).unwrap_or_else(|| panic!("LLVM has no attribute `{name}`"))
}

fn parts(text: &str) -> (*const c_char, u32) {
    (text.as_ptr().cast(), text.len() as u32)
}

/// An attribute without a value, in the context of its owner.
fn flag(owner: Value, kind: u32) -> LLVMAttributeRef {
    // SAFETY: LLVM knows the kind.
    assert!(unsafe { ml_attribute_is_flag(kind) }, "the attribute needs a value");
    // SAFETY: the context is alive, and the kind takes no value.
    unsafe { c::LLVMCreateEnumAttribute(owner.type_of().context(), kind, 0) }
}

fn pair(owner: Value, name: &str, text: &str) -> LLVMAttributeRef {
    let [name, text] = [name, text].map(parts);
    // SAFETY: the context is alive, and LLVM copies both texts.
    unsafe {
        c::LLVMCreateStringAttribute(owner.type_of().context(), name.0, name.1, text.0, text.1)
    }
}

/// # Safety
/// It must be null, or a live pair of texts.
unsafe fn text_of(pair: LLVMAttributeRef) -> Option<String> {
    let mut length = 0;
    // SAFETY: the caller vouches for the attribute, and the text is copied at once.
    unsafe {
        let data = c::LLVMGetStringAttributeValue(present(pair)?, &mut length).cast();
        Some(Text { data, length: length as usize }.as_str().to_owned())
    }
}

impl Function<'_> {
    /// Whether it has one of LLVM's attributes, such as `noinline`.
    pub fn has_attribute(self, name: &str) -> bool {
        // SAFETY: this is a live function, and LLVM knows the kind.
        let has =
            |kind| unsafe { !c::LLVMGetEnumAttributeAtIndex(self.0.0, WHOLE, kind).is_null() };
        known_kind(name).is_some_and(has)
    }

    /// Gives it one of LLVM's attributes without a value. An unknown name does nothing.
    pub fn add_attribute(self, name: &str) {
        if let Some(kind) = known_kind(name) {
            // SAFETY: this is a live function, and the attribute is of its context.
            unsafe { c::LLVMAddAttributeAtIndex(self.0.0, WHOLE, flag(self.0, kind)) }
        }
    }

    /// The text of an attribute that is written `"name"="text"`.
    pub fn text_attribute(self, name: &str) -> Option<String> {
        let (name, length) = parts(name);
        // SAFETY: this is a live function, LLVM only reads the name, and it gives null or a pair.
        unsafe { text_of(c::LLVMGetStringAttributeAtIndex(self.0.0, WHOLE, name, length)) }
    }

    /// Gives it the attribute `"name"="text"`. That lasts through code generation, so it is a way to
    /// leave a result for a machine pass.
    pub fn set_text_attribute(self, name: &str, text: &str) {
        // SAFETY: this is a live function, and the attribute is of its context.
        unsafe { c::LLVMAddAttributeAtIndex(self.0.0, WHOLE, pair(self.0, name, text)) }
    }

    /// Removes an attribute of either kind, if it has it.
    pub fn remove_attribute(self, name: &str) {
        let (text, length) = parts(name);
        // SAFETY: this is a live function, and LLVM only reads the name.
        unsafe {
            match known_kind(name) {
                Some(kind) => c::LLVMRemoveEnumAttributeAtIndex(self.0.0, WHOLE, kind),
                None => c::LLVMRemoveStringAttributeAtIndex(self.0.0, WHOLE, text, length),
            }
        }
    }
}

impl<'a> Value<'a> {
    /// Whether it is a call that has the attribute, itself or through its callee.
    pub fn has_call_attribute(self, name: &str) -> bool {
        let kind = attribute_kind(name);
        // SAFETY: only a call is asked.
        self.is_call() && unsafe { !c::LLVMGetCallSiteEnumAttribute(self.0, WHOLE, kind).is_null() }
            || self.called_function().is_some_and(|callee| callee.has_attribute(name))
    }

    /// Gives a call an attribute without a value, such as `alwaysinline`.
    pub fn add_call_attribute(self, name: &str) {
        // SAFETY: it is a call, and the attribute is of its context.
        unsafe { c::LLVMAddCallSiteAttribute(self.call(), WHOLE, flag(self, attribute_kind(name))) }
    }

    /// Takes one of LLVM's attributes from a call, but not from its callee.
    pub fn remove_call_attribute(self, name: &str) {
        // SAFETY: it is a call.
        unsafe { c::LLVMRemoveCallSiteEnumAttribute(self.call(), WHOLE, attribute_kind(name)) }
    }

    /// A call's own attribute, such as [`Self::set_call_text`] gives it.
    pub fn call_text(self, name: &str) -> Option<String> {
        let (name, length) = self.is_call().then(|| parts(name))?;
        // SAFETY: it is a call, LLVM only reads the name, and it gives null or a pair.
        unsafe { text_of(c::LLVMGetCallSiteStringAttribute(self.0, WHOLE, name, length)) }
    }

    /// Gives a call the attribute `"name"="text"`.
    pub fn set_call_text(self, name: &str, text: &str) {
        // SAFETY: it is a call, and the attribute is of its context.
        unsafe { c::LLVMAddCallSiteAttribute(self.call(), WHOLE, pair(self, name, text)) }
    }

    /// Says what an argument points to, as inline assembly needs for an operand in memory.
    pub fn set_element_type(self, argument: usize, of: Type<'a>) {
        assert!(self.arguments()[argument].type_of().is_pointer(), "not a pointer");
        let kind = attribute_kind("elementtype");
        // SAFETY: it is a call with that argument, and the attribute is one that holds a type.
        unsafe {
            let attribute = c::LLVMCreateTypeAttribute(of.context(), kind, of.0);
            c::LLVMAddCallSiteAttribute(self.0, argument as u32 + 1, attribute);
        }
    }
}
