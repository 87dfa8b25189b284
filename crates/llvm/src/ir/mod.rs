//! A module, and the values in it.
//!
//! Handles borrow from the module. An erased instruction keeps its memory while any handle can
//! exist, and whatever frees memory, such as running LLVM's own passes, takes the module mutably.
//!
//! A method for one kind of value answers `None`, `false` or nothing for any other. One that changes
//! something panics instead.

mod analysis;
mod attributes;
mod block;
mod builder;
mod calls;
mod effects;
mod flatten;
mod global;
mod instruction;
mod linking;
mod module;
mod types;
mod unrolling;
mod value;

pub use analysis::{Aliases, Remark};
pub use block::Block;
pub use builder::{Builder, InlineAssembly};
pub use effects::Offset;
pub use flatten::Loop;
pub use global::{Function, Global, Linkage, Symbol};
pub use instruction::Location;
pub(crate) use instruction::{free_erased, leak_erased};
pub use linking::Convention;
pub use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as AtomicOperation};
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMOpcode as Opcode};
pub use module::Module;
pub use types::{Shape, Type};
pub use unrolling::{InnerLoop, Rounds, Unrolling};
pub use value::{Kind, Value};

use std::ffi::CString;

/// LLVM's C interface ends a name at a NUL, so none may be in it.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

fn present<T>(pointer: *mut T) -> Option<*mut T> {
    (!pointer.is_null()).then_some(pointer)
}
