//! What memloom's tests and benchmarks share.
//!
//! Everything here looks at memloom from outside, as a user does: it runs the command, reads the
//! ELF file, and boots it on stock QEMU. It depends on no other crate of the workspace, so it
//! builds before LLVM is installed and shares no mistake with what it tests.
//!
//! ```no_run
//! use memloom_testkit::{Elf, Memloom, Qemu};
//!
//! # fn main() -> anyhow::Result<()> {
//! let memloom = Memloom::new("target/debug/memloom");
//! memloom.cc().args(["--policy=duplicate", "app.c", "-o", "app"]).succeed()?;
//!
//! let elf = Elf::read("app")?;
//! let mut debugger = Qemu::new("app").debug()?;
//! debugger.run_to(elf.address("main")?)?;
//! debugger.flip_bit(elf.address("balance")?, 3)?;
//! assert!(debugger.finish()?.fault().is_some());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod build_systems;
mod call_paths;
mod debugger;
mod elf;
mod memloom;
mod platform;
mod plugins;
mod qemu;
mod remote_protocol;
mod sources;
pub mod tags;
mod tool;
pub mod windows;
mod workload;

pub use build_systems::BuildSystem;
pub use call_paths::compare_call_paths;
pub use debugger::{Debugger, Registers};
pub use elf::{Elf, Section};
pub use memloom::{FAULT_STATUS, Fault, Memloom};
pub use platform::Platform;
pub use plugins::build_rust_plugin;
pub use qemu::Qemu;
pub use sources::{c_files_in, package_directory};
pub use tool::{Output, Status, Tool};
pub use workload::{Build, DEMO, KERNELS, WORKLOADS, Workload};

/// The top directory of the repository.
pub fn repository_root() -> &'static std::path::Path {
    let testkit = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).expect("the test kit lies two directories below the root")
}
