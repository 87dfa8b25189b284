//! The RISC-V instruction table, and RISC-V as a target of memloom's weaver.
//!
//! One table gives every instruction's encoding, operands and effect on memory. A compressed
//! instruction decodes to the instruction that it abbreviates, so no user of this crate has a
//! second set of cases for it. The table covers RV32IMAC with Zicsr, Zifencei and the
//! machine-mode instructions; anything else does not decode.

#![forbid(unsafe_code)]

mod compressed;
mod display;
mod instruction;
mod register;
mod table;
pub mod target;

pub use compressed::compress;
pub use instruction::{Instruction, SEMIHOSTING_CALL, decode};
pub use register::Register;
pub use table::{Format, Memory, Op};
