//! What concerns a whole module: its symbols, its files, and LLVM's own passes over it.

use super::{Function, Global, Symbol, Type, Value, c_string, instruction};
use crate::ffi::{self, Handle, ModuleContext, Sink, Text, outcome};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef, LLVMValueRef};
use std::iter::successors;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_module_run(
        context: &ModuleContext,
        function: LLVMValueRef,
        pipeline: Text,
        sink: Handle,
        complain: Sink<u8>,
    );
    fn ml_module_link(module: LLVMModuleRef, path: Text, sink: Handle, complain: Sink<u8>);
    fn ml_module_verify(module: LLVMModuleRef, sink: Handle, complain: Sink<u8>);
    fn ml_module_is_for_library(module: LLVMModuleRef) -> bool;
    fn ml_module_drop_named_metadata(module: LLVMModuleRef);
    fn ml_module_keep(module: LLVMModuleRef, name: Text);
    fn ml_module_undefine(module: LLVMModuleRef, name: Text);
    fn ml_module_erase(module: LLVMModuleRef, name: Text);
}

/// The IR of one file or, under full LTO, of a whole program.
pub struct Module(pub(crate) ModuleContext);

impl Module {
    /// # Safety
    /// All that the context points to must outlive the result.
    pub(crate) unsafe fn new(context: ModuleContext) -> Self {
        Self(context)
    }

    pub(crate) fn raw(&self) -> LLVMModuleRef {
        self.0.module
    }

    pub(crate) fn context(&self) -> LLVMContextRef {
        // SAFETY: the module is alive.
        unsafe { c::LLVMGetModuleContext(self.raw()) }
    }

    /// Reports a compile error that has no place in the source.
    pub fn error(&self, message: &str) {
        // SAFETY: the module is alive, and LLVM is done with the text when it returns.
        unsafe { ffi::ml_module_diagnose(self.raw(), message.into(), true) }
    }

    /// Reports a warning that has no place in the source.
    pub fn warn(&self, message: &str) {
        // SAFETY: the module is alive, and LLVM is done with the text when it returns.
        unsafe { ffi::ml_module_diagnose(self.raw(), message.into(), false) }
    }

    /// Its variables, defined or declared.
    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        // SAFETY: the module is alive, and each step starts from one of its globals.
        unsafe {
            let first = Value::new(c::LLVMGetFirstGlobal(self.raw()));
            successors(first, |global| Value::new(c::LLVMGetNextGlobal(global.0))).map(Global)
        }
    }

    /// Its functions, defined or declared.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        // SAFETY: the module is alive, and each step starts from one of its functions.
        unsafe {
            let first = Value::new(c::LLVMGetFirstFunction(self.raw()));
            successors(first, |function| Value::new(c::LLVMGetNextFunction(function.0)))
                .map(Function)
        }
    }

    /// Adds to its assembly outside of functions.
    pub fn append_assembly(&self, text: &str) {
        // SAFETY: the module is alive, and LLVM copies the text.
        unsafe { c::LLVMAppendModuleInlineAsm(self.raw(), text.as_ptr().cast(), text.len()) }
    }

    /// The compiler flags that its debug information records.
    pub fn debug_flags(&self) -> String {
        // SAFETY: the module is alive, and the text is copied at once.
        unsafe { ffi::ml_module_debug_flags(self.raw()).as_str().to_owned() }
    }

    /// Removes all of it, or all but the source lines.
    pub fn strip_debug_information(&self, keep_line_tables: bool) {
        // SAFETY: the module is alive. Debug records are not values, so no handle refers to one.
        unsafe {
            if keep_line_tables {
                ffi::ml_module_keep_only_line_tables(self.raw());
            } else {
                llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.raw());
            }
        }
    }

    /// The name of the file that it was compiled from.
    pub fn source_name(&self) -> String {
        let mut length = 0;
        // SAFETY: the module is alive, and the name is copied at once.
        unsafe {
            let data = c::LLVMGetSourceFileName(self.raw(), &mut length).cast();
            Text { data, length }.as_str().to_owned()
        }
    }

    /// Whether its code may go into a shared library.
    pub fn is_for_library(&self) -> bool {
        // SAFETY: the module is alive.
        unsafe { ml_module_is_for_library(self.raw()) }
    }

    /// Its functions, variables and aliases.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        // SAFETY: the module is alive, and each step starts from one of its aliases.
        let aliases = unsafe {
            let first = Value::new(c::LLVMGetFirstGlobalAlias(self.raw()));
            successors(first, |alias| Value::new(c::LLVMGetNextGlobalAlias(alias.0)))
        };
        let (functions, globals) = (self.functions().map(Function::value), self.globals());
        functions.chain(globals.map(Global::value)).chain(aliases).map(Symbol)
    }

    /// By its symbol, so a C++ name is mangled.
    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        // SAFETY: the module is alive, and LLVM only reads the name.
        unsafe { Value::new(c::LLVMGetNamedFunction(self.raw(), c_string(name).as_ptr())) }
            .map(Function)
    }

    /// A variable by its symbol.
    pub fn global(&self, name: &str) -> Option<Global<'_>> {
        // SAFETY: the module is alive, and LLVM only reads the name.
        unsafe { Value::new(c::LLVMGetNamedGlobal(self.raw(), c_string(name).as_ptr())) }
            .map(Global)
    }

    /// The function of that name, which is declared if there is none. An intrinsic needs its full
    /// name, such as `llvm.umin.i64`.
    pub fn declare<'a>(&'a self, name: &str, signature: Type<'a>) -> Function<'a> {
        assert!(matches!(signature.shape(), super::Shape::Function), "not a function's type");
        self.function(name).unwrap_or_else(|| {
            // SAFETY: the module is alive, the type is a function's, and LLVM copies the name.
            Function(unsafe {
                Value::of(c::LLVMAddFunction(self.raw(), c_string(name).as_ptr(), signature.0))
            })
        })
    }

    /// An external declaration. A name that is taken gets a suffix.
    pub fn add_global<'a>(&'a self, name: &str, of: Type<'a>) -> Global<'a> {
        assert!(of.is_sized(), "a variable needs a size");
        // SAFETY: the module is alive, the type has a size, and LLVM copies the name.
        Global(unsafe { Value::of(c::LLVMAddGlobal(self.raw(), of.0, c_string(name).as_ptr())) })
    }

    /// A private constant whose address is of no significance.
    pub fn add_constant<'a>(&'a self, name: &str, value: Value<'a>) -> Global<'a> {
        let global = self.add_global(name, value.type_of());
        global.set_initial_value(value);
        global.symbol().set_linkage(super::Linkage::Private);
        // SAFETY: this is a live global variable.
        unsafe {
            c::LLVMSetGlobalConstant(global.raw(), 1);
            c::LLVMSetUnnamedAddress(
                global.raw(),
                llvm_sys::LLVMUnnamedAddr::LLVMGlobalUnnamedAddr,
            );
        }
        global
    }

    /// Keeps the optimiser, though not the linker, from removing a symbol.
    pub fn keep(&mut self, name: &str) {
        // SAFETY: the module is alive, and no handle exists to the list that this replaces.
        unsafe { ml_module_keep(self.raw(), name.into()) }
    }

    /// Removes the symbol of that name, if there is one. Its users get poison.
    pub fn erase(&mut self, name: &str) {
        instruction::free_erased();
        // SAFETY: the module is alive, and no handle exists.
        unsafe { ml_module_erase(self.raw(), name.into()) }
    }

    /// Leaves only a declaration of a function or a variable.
    pub fn undefine(&mut self, name: &str) {
        instruction::free_erased();
        // SAFETY: the module is alive, and no handle exists.
        unsafe { ml_module_undefine(self.raw(), name.into()) }
    }

    /// Removes its assembly outside of functions.
    pub fn clear_assembly(&self) {
        // SAFETY: the module is alive.
        unsafe { c::LLVMSetModuleInlineAsm2(self.raw(), c"".as_ptr(), 0) }
    }

    /// Removes its flags and the like, so that linking it changes none of another module's.
    pub fn drop_named_metadata(&mut self) {
        // SAFETY: the module is alive.
        unsafe { ml_module_drop_named_metadata(self.raw()) }
    }

    /// Runs LLVM's passes, named as for `opt -passes`.
    pub fn run_passes(&mut self, pipeline: &str) -> Result<(), String> {
        self.run(std::ptr::null_mut(), pipeline)
    }

    /// Runs LLVM's function passes on one function.
    pub fn run_passes_on(&mut self, function: &str, pipeline: &str) -> Result<(), String> {
        let defined = self.function(function).filter(|function| !function.is_declaration());
        let defined = defined.ok_or_else(|| format!("there is no function `{function}`"))?.0.0;
        self.run(defined, pipeline)
    }

    fn run(&mut self, function: LLVMValueRef, pipeline: &str) -> Result<(), String> {
        instruction::free_erased();
        // SAFETY: a mutable module is a running pass's, whose context is complete. No handle
        // exists, and the function is null or defined here.
        outcome(|sink, add| unsafe { ml_module_run(&self.0, function, pipeline.into(), sink, add) })
    }

    /// Links a bitcode file into it.
    pub fn link(&mut self, bitcode: &Path) -> Result<(), String> {
        instruction::free_erased();
        let bytes = bitcode.as_os_str().as_bytes();
        let path = Text { data: bytes.as_ptr(), length: bytes.len() };
        // SAFETY: the module is alive, no handle exists, and LLVM only reads the path.
        outcome(|sink, add| unsafe { ml_module_link(self.raw(), path, sink, add) })
    }

    /// Runs LLVM's verifier, which a released clang does not. The error is its report.
    pub fn verify(&self) -> Result<(), String> {
        // SAFETY: the module is alive.
        outcome(|sink, add| unsafe { ml_module_verify(self.raw(), sink, add) })
    }

    /// The contents of a `.bc` file.
    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is alive, and the buffer is copied before it goes.
        unsafe {
            let buffer = llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer(self.raw());
            let start = c::LLVMGetBufferStart(buffer).cast();
            let bytes = std::slice::from_raw_parts(start, c::LLVMGetBufferSize(buffer)).to_vec();
            c::LLVMDisposeMemoryBuffer(buffer);
            bytes
        }
    }
}
