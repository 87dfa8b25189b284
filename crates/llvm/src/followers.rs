//! Passes that follow those of other plugins, wherever in the optimiser they may run.

use crate::ffi::{Handle, ModuleContext};
use crate::ir::{Block, Module};
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef};
use std::ffi::c_void;

/// It gets the blocks of a function or a loop, and returns whether it changed anything. It may edit
/// their instructions and add pure ones, but neither erase any nor change the control flow.
pub type Follower = for<'a> fn(&'a Module, &[Block<'a>]) -> bool;

type Run = extern "C" fn(*const c_void, LLVMModuleRef, *const LLVMBasicBlockRef, usize) -> bool;

unsafe extern "C" {
    fn ml_insert_follower(builder: Handle, pass: *const c_void, run: Run);
}

/// # Safety
/// The builder must be one that LLVM has just passed.
pub(crate) unsafe fn insert(builder: Handle, pass: &'static Follower) {
    // SAFETY: the caller vouches for the builder, and `run` gets the type that it expects.
    unsafe { ml_insert_follower(builder, std::ptr::from_ref(pass).cast(), run) }
}

extern "C" fn run(
    pass: *const c_void,
    module: LLVMModuleRef,
    blocks: *const LLVMBasicBlockRef,
    count: usize,
) -> bool {
    // SAFETY: the pointer was made from a static pass, and LLVM keeps the module and at least one
    // block for the whole call. Only a mutable module needs the rest of a context.
    let (pass, module, blocks) = unsafe {
        let none = std::ptr::null_mut();
        let blocks = std::slice::from_raw_parts(blocks, count).iter();
        (
            *pass.cast::<Follower>(),
            Module::new(ModuleContext { module, builder: none, analyses: none }),
            blocks.filter_map(|&block| Block::new(block)).collect::<Vec<_>>(),
        )
    };
    crate::plugin::contained(|| pass(&module, &blocks), |message| module.error(message))
}
