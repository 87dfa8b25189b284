//! Functions and global variables.

use super::{Block, Kind, Module, Type, Value, c_string, present};
use crate::ffi::{self, ModuleContext};
use llvm_sys::LLVMLinkage;
use llvm_sys::core as c;
use llvm_sys::prelude::LLVMValueRef;
use std::ffi::CStr;
use std::iter::successors;

unsafe extern "C" {
    fn ml_symbol_set_linkage(symbol: LLVMValueRef, linkage: Linkage);
    fn ml_symbol_linkage(symbol: LLVMValueRef) -> Linkage;
    fn ml_symbol_set_near(symbol: LLVMValueRef, is_near: bool);
}

/// A function, a global variable or an alias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol<'a>(pub(crate) Value<'a>);

/// A global variable, or a declaration of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Global<'a>(pub(crate) Value<'a>);

/// A function, or a declaration of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function<'a>(pub(crate) Value<'a>);

/// Which files see a symbol, and which definition they get.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Every file sees it.
    External,
    /// A copy for the optimiser of what another file defines.
    AvailableExternally,
    /// Of several definitions, the link takes one.
    Weak,
    /// Only this file sees it, as with C's `static`.
    Internal,
    /// Internal, and without an entry in the symbol table.
    Private,
    /// A list that LLVM reads itself, such as that of the constructors.
    Appending,
}

impl<'a> Symbol<'a> {
    /// Its address.
    pub fn value(self) -> Value<'a> {
        self.0
    }

    /// Mangled, if it comes from C++.
    pub fn name(self) -> String {
        self.0.name()
    }

    /// A name that is taken gets a suffix.
    pub fn rename(self, name: &str) {
        // SAFETY: the symbol is alive, and LLVM copies the name.
        unsafe { c::LLVMSetValueName2(self.0.0, name.as_ptr().cast(), name.len()) }
    }

    /// The section that its definition names.
    pub fn section(self) -> Option<String> {
        // SAFETY: this is a live symbol, and the name is null or copied at once.
        let name = unsafe {
            let name = c::LLVMGetSection(self.0.0);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        name.filter(|name| !name.is_empty())
    }

    /// Whether another file must define it.
    pub fn is_declaration(self) -> bool {
        // SAFETY: the symbol is alive.
        unsafe { c::LLVMIsDeclaration(self.0.0) != 0 }
    }

    /// All kinds that the link may replace count as [`Linkage::Weak`].
    pub fn linkage(self) -> Linkage {
        // SAFETY: the symbol is alive, and C++ returns one of the listed values.
        unsafe { ml_symbol_linkage(self.0.0) }
    }

    /// Whether no other file can name it.
    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::Internal | Linkage::Private)
    }

    /// It also leaves any group, and gets the default visibility.
    pub fn set_linkage(self, linkage: Linkage) {
        // SAFETY: the symbol is alive.
        unsafe { ml_symbol_set_linkage(self.0.0, linkage) }
    }

    /// Lets the link leave a declaration undefined.
    pub fn make_optional(self) {
        assert!(self.is_declaration(), "it is defined here");
        // SAFETY: the symbol is alive, and a declaration.
        unsafe { c::LLVMSetLinkage(self.0.0, LLVMLinkage::LLVMExternalWeakLinkage) }
    }

    /// Says whether the executable or library that uses it also defines it.
    pub fn set_near(self, is_near: bool) {
        // SAFETY: the symbol is alive.
        unsafe { ml_symbol_set_near(self.0.0, is_near) }
    }
}

impl<'a> Global<'a> {
    /// Its address.
    pub fn value(self) -> Value<'a> {
        self.0
    }

    pub(crate) fn raw(self) -> LLVMValueRef {
        self.0.0
    }

    /// Whether it is defined here, and the link cannot put a different definition in its place.
    pub fn has_final_definition(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { ffi::ml_global_has_final_definition(self.raw()) }
    }

    /// Whether it has storage of its own here, one for all threads, that can go in any section.
    pub fn can_take_section(self) -> bool {
        !self.is_declaration() && !self.is_thread_local()
    }

    /// For its name and its linkage.
    pub fn symbol(self) -> Symbol<'a> {
        Symbol(self.0)
    }

    /// Whether another file must define it.
    pub fn is_declaration(self) -> bool {
        self.symbol().is_declaration()
    }

    /// Whether each thread has its own.
    pub fn is_thread_local(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMIsThreadLocal(self.raw()) != 0 }
    }

    /// Gives each thread its own, at an offset that is fixed once the program is loaded.
    pub fn make_thread_local(self) {
        let mode = llvm_sys::LLVMThreadLocalMode::LLVMInitialExecTLSModel;
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMSetThreadLocalMode(self.raw(), mode) }
    }

    /// The type of what it holds.
    pub fn value_type(self) -> Type<'a> {
        // SAFETY: this is a live global variable, and types last as long as their context.
        unsafe { Type::of(c::LLVMGlobalGetValueType(self.raw())) }
    }

    /// In bytes. `None` for a declaration.
    pub fn size(self) -> Option<u64> {
        let of = self.initial_value().map(|_| self.value_type())?;
        // SAFETY: this is a live global variable in a module, and one that is defined has a size.
        Some(unsafe {
            let layout =
                llvm_sys::target::LLVMGetModuleDataLayout(c::LLVMGetGlobalParent(self.raw()));
            llvm_sys::target::LLVMABISizeOfType(layout, of.0)
        })
    }

    /// `None` for a declaration.
    pub fn initial_value(self) -> Option<Value<'a>> {
        // SAFETY: this is a live global variable.
        unsafe { Value::new(c::LLVMGetInitializer(self.raw())) }
    }

    /// Defines it, with a constant of its type.
    pub fn set_initial_value(self, value: Value<'a>) {
        assert!(value.is_constant() && value.type_of() == self.value_type(), "it does not fit");
        // SAFETY: this is a live global variable, and the value is a constant of its type.
        unsafe { c::LLVMSetInitializer(self.raw(), value.0) }
    }

    /// Whether nothing may write it.
    pub fn is_constant(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMIsGlobalConstant(self.raw()) != 0 }
    }

    /// The section that it asks for, if any.
    pub fn section(self) -> Option<String> {
        self.symbol().section()
    }

    /// A common symbol has no section, so it becomes a weak one, which links alike.
    pub fn set_section(self, name: &str) {
        let name = c_string(name);
        // SAFETY: this is a live global variable, and LLVM copies the name.
        unsafe {
            if c::LLVMGetLinkage(self.raw()) == LLVMLinkage::LLVMCommonLinkage {
                c::LLVMSetLinkage(self.raw(), LLVMLinkage::LLVMWeakAnyLinkage);
            }
            c::LLVMSetSection(self.raw(), name.as_ptr());
        }
    }

    /// The DWARF tags of its type in the source, from the outside in: `const int[3]` gives array,
    /// const and base type. Empty without debug information.
    pub fn source_type_tags(self) -> impl Iterator<Item = u32> {
        // SAFETY: this is a live global variable, and metadata lives as long as its context.
        unsafe {
            let outermost = present(ffi::ml_global_source_type(self.raw()));
            successors(outermost, move |&node| present(ffi::ml_source_type_base(node)))
                .map(|node| ffi::ml_source_type_tag(node))
        }
    }
}

impl<'a> Function<'a> {
    /// # Safety
    /// The value must be a function that stays alive for `'a`.
    pub(crate) unsafe fn new(function: LLVMValueRef) -> Self {
        // SAFETY: the caller vouches for the function.
        Self(unsafe { Value::of(function) })
    }

    /// What a pointer is a constant number of bytes from, and that number.
    pub fn constant_offset(self, pointer: Value<'a>) -> (Value<'a>, i64) {
        let mut bytes = 0;
        // SAFETY: this is a live function, the pointer may be any live value, and so is the result.
        let base =
            unsafe { Value::of(ffi::ml_value_constant_offset(self.0.0, pointer.0, &mut bytes)) };
        (base, bytes)
    }

    /// The address in a pointer, if the compiler knows it as a number.
    pub fn fixed_address(self, pointer: Value<'a>) -> Option<u64> {
        let (base, offset) = self.constant_offset(pointer);
        let Kind::Cast(number) = base.kind() else { return None };
        let Kind::Integer(number) = number.kind() else { return None };
        Some(number.wrapping_add_signed(offset))
    }

    /// Its address.
    pub fn value(self) -> Value<'a> {
        self.0
    }

    /// Counted from zero.
    pub fn parameter(self, index: usize) -> Option<Value<'a>> {
        // SAFETY: this is a live function, and it is asked only for a parameter that it has.
        unsafe {
            let exists = index < c::LLVMCountParams(self.0.0) as usize;
            Value::new(exists.then(|| c::LLVMGetParam(self.0.0, index as u32))?)
        }
    }

    /// In their order.
    pub fn parameters(self) -> impl Iterator<Item = Value<'a>> {
        (0..).map_while(move |index| self.parameter(index))
    }

    /// Runs `inspect` on the module that the function is in.
    pub fn in_module<R>(self, inspect: impl FnOnce(&Module) -> R) -> R {
        // SAFETY: this is a live function, so its module outlives the call. Only a mutable module
        // needs the rest of a context.
        inspect(&unsafe {
            let (module, none) = (c::LLVMGetGlobalParent(self.0.0), std::ptr::null_mut());
            Module::new(ModuleContext { module, builder: none, analyses: none })
        })
    }

    /// Whether it takes further arguments, as `printf` does.
    pub fn is_variadic(self) -> bool {
        // SAFETY: this is a live function, so its value type is a function type.
        unsafe { c::LLVMIsFunctionVarArg(c::LLVMGlobalGetValueType(self.0.0)) != 0 }
    }

    /// For its name and its linkage.
    pub fn symbol(self) -> Symbol<'a> {
        Symbol(self.0)
    }

    /// Whether it has no body.
    pub fn is_declaration(self) -> bool {
        self.symbol().is_declaration()
    }

    /// Its type. See [`Type::parts`].
    pub fn signature(self) -> Type<'a> {
        // SAFETY: this is a live function, and types last as long as their context.
        unsafe { Type::of(c::LLVMGlobalGetValueType(self.0.0)) }
    }

    /// The entry comes first.
    pub fn blocks(self) -> impl Iterator<Item = Block<'a>> {
        // SAFETY: this is a live function, and each step starts from a part of it.
        unsafe {
            let first = Block::new(c::LLVMGetFirstBasicBlock(self.0.0));
            successors(first, |block| Block::new(c::LLVMGetNextBasicBlock(block.0)))
        }
    }

    /// An empty one, at the end.
    pub fn add_block(self) -> Block<'a> {
        // SAFETY: this is a live function, which then owns the block.
        unsafe {
            let context = self.0.type_of().context();
            Block::new(c::LLVMAppendBasicBlockInContext(context, self.0.0, c"".as_ptr()))
        }
        .expect("LLVM gave no block")
    }

    /// Collect them before adding or erasing any.
    pub fn instructions(self) -> impl Iterator<Item = Value<'a>> {
        self.blocks().flat_map(Block::instructions)
    }
}
