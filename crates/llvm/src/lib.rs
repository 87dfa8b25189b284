//! IR passes and MachineFunction passes in safe Rust, on stock LLVM 22.
//!
//! A plugin lists its passes in a [`Plugin`] and exports it with [`export_plugin!`]. The same file
//! then loads in `clang -fpass-plugin` and `ld.lld --load-pass-plugin`. Handles borrow from the
//! module or function that a pass is given, so none outlives it. A panic in a pass becomes a
//! compile error.

#![allow(unsafe_code, reason = "this crate is the bridge to LLVM's C++")]

mod address_spaces;
mod ffi;
mod followers;
pub mod ir;
pub mod machine;
pub mod metadata;
mod plugin;

pub use followers::Follower;
pub use plugin::{MachinePass, ModulePass, Plugin, PluginInfo, Position};
