//! A RISC-V core that runs in machine mode, and enough of QEMU's `virt` board to run programs.
//!
//! It executes all that `memloom-riscv` decodes, on both widths. Memory lies below 4 GiB.
//!
//! [`Hart`] is the core alone: it executes against any [`Bus`] and reports traps to its caller.
//! [`Machine`] adds RAM, the devices, trap delivery and semihosting, and can be stopped, watched,
//! copied and compared. [`run`] is a whole run of one. Where the specification leaves a choice, the
//! simulator does what QEMU does. It knows nothing of how a program was built.

#![forbid(unsafe_code)]

pub mod arithmetic;
mod atomic;
mod bits;
mod blocks;
mod csr;
mod devices;
mod execute;
mod float;
mod hart;
mod image;
mod log;
mod machine;
mod memory;
mod ram;
mod rounding;
mod run;
mod semihosting;
mod step;
mod threaded;
mod trap;
mod world;

pub use bits::{sign_extend, truncate};
pub use hart::{Bus, Hart, RETURN_SENTINEL};
pub use image::{LoadError, RAM_BYTES, RAM_START, architecture};
pub use log::{Access, Log, Step};
pub use machine::{Border, Machine, RunError, Side, Snapshot, Stop};
pub use memory::Memory;
pub use ram::Ram;
pub use run::{Counts, Outcome, RunOptions, run};
pub use trap::Trap;
pub use world::{Allowed, Console, Mode, RealWorld, World};
