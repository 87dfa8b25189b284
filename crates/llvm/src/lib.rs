//! IR passes and MachineFunction passes in safe Rust, on stock LLVM 22.
//!
//! A plugin is a crate with `crate-type = ["cdylib"]`. It lists its passes in a [`Plugin`] and exports
//! that with [`export_plugin!`]. This one counts spills and reloads, on any target:
//!
//! ```rust,ignore
#![doc = include_str!("../examples/spills.rs")]
//! ```
//!
//! | To load it in | Give |
//! |---|---|
//! | `clang` | `-fpass-plugin=FILE`; under `-flto` also `-Wl,--load-pass-plugin=FILE`, or no machine pass runs |
//! | `llc`, `opt`, `ld.lld` | `--load-pass-plugin=FILE` |
//!
//! | To | Start at |
//! |---|---|
//! | pick a place in the pipeline | [`Plugin`], [`Position`] |
//! | read and change IR | [`ir::Module`], [`ir::Value`], [`ir::Builder`] |
//! | leave a result for a machine pass | [`ir::Function::set_text_attribute`], [`machine::Function::ir`] |
//! | walk machine code | [`machine::Function::blocks`], [`machine::Instruction::operands`], [`machine::Instruction::memory`] |
//! | get a register | [`machine::Function::new_register`] before allocation, [`machine::Liveness`] after it |
//! | build an instruction | [`machine::Block::build`] |
//!
//! # Mistakes
//!
//! A released LLVM has no assertions, so this crate checks in their place.
//!
//! - Handles borrow from the module or function that a pass is given, so none outlives it.
//! - A new machine instruction's operands are checked at once, and an edited one's when the pass ends.
//! - LLVM's verifiers judge what a pass leaves, unless the plugin [opts out](export_plugin!).
//! - A call that LLVM would crash on panics. A panic, like invalid code, is reported as a compile
//!   error and ends the compiler with status 1.
//!
//! Valid code can still be wrong, and a pseudo-instruction of the target that is added after the pass
//! that expands it is not noticed here.

#![allow(unsafe_code, reason = "this crate is the bridge to LLVM's C++")]
#![warn(missing_docs)]

mod address_spaces;
mod ffi;
mod followers;
pub mod ir;
pub mod machine;
pub mod metadata;
mod plugin;

pub use followers::Follower;
pub use plugin::{MachinePass, ModulePass, Plugin, PluginInfo, Position};
