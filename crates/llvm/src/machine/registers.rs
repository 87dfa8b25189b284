//! Registers by name, and the virtual registers of a function before allocation.

use super::{Block, Function, Instruction, Register};
use crate::ffi::{self, Handle};

/// A set of physical registers, one of which a virtual register will get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RegisterClass<'a>(Handle, std::marker::PhantomData<&'a Function>);

const VIRTUAL: u32 = 1 << 31;

impl Register {
    /// Whether the allocator has yet to replace it by a physical one.
    pub fn is_virtual(self) -> bool {
        self.0 & VIRTUAL != 0
    }
}

impl RegisterClass<'_> {
    pub(super) fn new(class: Handle) -> Option<Self> {
        (!class.is_null()).then_some(Self(class, std::marker::PhantomData))
    }
}

impl Function {
    fn checked_virtual(&self, register: Register) -> u32 {
        // SAFETY: the function is alive.
        let count = unsafe { ffi::ml_virtual_count(self.raw()) };
        assert!(register.0 ^ VIRTUAL < count, "not a virtual register of this function");
        register.0
    }

    pub(super) fn checked_of_either_kind(&self, register: Register) -> u32 {
        if register.is_virtual() { self.checked_virtual(register) } else { self.checked(register) }
    }

    /// By LLVM's name for it, such as `X31`.
    pub fn register(&self, name: &str) -> Option<Register> {
        self.registers().find_map(|(register, known)| (known == name).then_some(register))
    }

    /// By LLVM's name for it, such as `GPR`.
    pub fn register_class(&self, name: &str) -> Option<RegisterClass<'_>> {
        // SAFETY: the function is alive, and LLVM only reads the name.
        RegisterClass::new(unsafe { ffi::ml_class_named(self.raw(), name.into()) })
    }

    /// LLVM's name for a class.
    pub fn class_name(&self, class: RegisterClass) -> &str {
        // SAFETY: the function is alive, and classes and their names are static.
        unsafe { ffi::ml_class_name(self.raw(), class.0).as_str() }
    }

    /// The registers of a class, in the order in which the allocator tries them. Some may be reserved.
    pub fn class_members(&self, class: RegisterClass) -> Vec<Register> {
        // SAFETY: the function is alive, and classes are static.
        let all = ffi::collect(|sink, add| unsafe {
            ffi::ml_class_members(self.raw(), class.0, sink, add)
        });
        all.into_iter().map(Register).collect()
    }

    pub(super) fn is_in_class(&self, register: Register, class: RegisterClass) -> bool {
        // SAFETY: the register is in range, and classes are static.
        unsafe { ffi::ml_class_contains(class.0, self.checked(register)) }
    }

    pub(super) fn class_includes(&self, whole: RegisterClass, part: RegisterClass) -> bool {
        // SAFETY: classes are static.
        unsafe { ffi::ml_class_includes(whole.0, part.0) }
    }

    /// A new virtual register, for which the allocator will find one of the class, or spill.
    ///
    /// # Panics
    /// After register allocation, or for a class that is never allocated, such as that of the flags.
    pub fn new_register(&self, class: RegisterClass) -> Register {
        assert!(self.position.precedes_allocation(), "registers are already allocated");
        // SAFETY: classes are static.
        assert!(unsafe { ffi::ml_class_is_allocatable(class.0) }, "the class is never allocated");
        // SAFETY: the function is alive, and classes are static.
        Register(unsafe { ffi::ml_virtual_new(self.raw(), class.0) })
    }

    /// `None` for a physical register.
    pub fn class_of(&self, register: Register) -> Option<RegisterClass<'_>> {
        let register = register.is_virtual().then(|| self.checked_virtual(register))?;
        // SAFETY: the register is one of this function's.
        RegisterClass::new(unsafe { ffi::ml_virtual_class(self.raw(), register) })
    }

    /// Narrows a virtual register's class to what it shares with another. False if that is nothing.
    pub fn constrain(&self, register: Register, class: RegisterClass) -> bool {
        // SAFETY: the register is one of this function's, and has a class.
        self.class_of(register).is_some()
            && unsafe { ffi::ml_virtual_constrain(self.changing(self.raw()), register.0, class.0) }
    }

    /// The one instruction that defines a virtual register. `None` for a physical one.
    pub fn definition(&self, register: Register) -> Option<Instruction<'_>> {
        let register = register.is_virtual().then(|| self.checked_virtual(register))?;
        // SAFETY: the register is one of this function's.
        let found = unsafe { ffi::ml_virtual_definition(self.raw(), register) };
        (!found.is_null()).then_some(Instruction(self, found))
    }

    /// The instructions that read a register, apart from debug information. One that reads it
    /// twice may be listed twice.
    pub fn readers(&self, register: Register) -> Vec<Instruction<'_>> {
        let register = self.checked_of_either_kind(register);
        // SAFETY: the register is one of this function's.
        let all = ffi::collect(|sink, add| unsafe {
            ffi::ml_register_readers(self.raw(), register, sink, add)
        });
        all.into_iter().map(|reader| Instruction(self, reader)).collect()
    }

    /// Call this on giving a register a later use: an earlier one may be marked as its last.
    pub fn forget_last_uses(&self, register: Register) {
        let register = self.checked_of_either_kind(register);
        // SAFETY: the register is one of this function's.
        unsafe { ffi::ml_register_forget_last_uses(self.raw(), register) }
    }

    /// Call this on removing a virtual register's definition for good.
    pub fn forget_in_debug_information(&self, register: Register) {
        let register = self.checked_virtual(register);
        // SAFETY: the register is one of this function's.
        unsafe { ffi::ml_virtual_forget_in_debug_information(self.raw(), register) }
    }

    /// Puts one virtual register in another's place, in uses and definitions.
    pub fn replace_register(&self, from: Register, to: Register) {
        assert!(from != to, "a register cannot replace itself");
        let [from_raw, to_raw] = [from, to].map(|register| self.checked_virtual(register));
        // SAFETY: both registers are this function's, and they differ.
        unsafe { ffi::ml_virtual_replace(self.changing(self.raw()), from_raw, to_raw) };
        self.forget_last_uses(to);
    }
}

impl Block<'_> {
    /// Says that a physical register holds a value where the block starts.
    pub fn add_live_in(self, register: Register) {
        // SAFETY: the block is alive, and the register is in range.
        unsafe { ffi::ml_block_add_live_in(self.0.changing(self.1), self.0.checked(register)) }
    }
}
