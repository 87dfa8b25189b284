//! A RISC-V core that runs in machine mode, and enough of QEMU's `virt` board to run programs.
//!
//! It executes all that `memloom-riscv` decodes, on both widths. Memory lies below 4 GiB.
//!
//! [`Hart`] is the core alone: it executes against any [`Bus`] and reports traps to its caller.
//! [`run`] adds RAM, the UART, trap delivery and semihosting. Where the specification leaves a
//! choice, the simulator does what QEMU does. It knows nothing of how a program was built.

#![forbid(unsafe_code)]

mod atomic;
mod bits;
mod board;
mod csr;
mod execute;
mod float;
mod hart;
mod memory;
mod rounding;
mod semihosting;
mod trap;

pub use board::{Counts, Outcome, RunError, RunOptions, run};
pub use hart::{Bus, Hart, RETURN_SENTINEL};
pub use memory::{LoadError, Memory, architecture};
pub use trap::Trap;
