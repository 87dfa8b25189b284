//! The RISC-V instruction table, and RISC-V as a target of memloom's weaver.
//!
//! One table gives every instruction's encoding, operands and effect on memory. A compressed
//! instruction decodes to the instruction that it abbreviates, so no user of this crate has a
//! second set of cases for it. The table covers RV32 and RV64 with I or E, M, A, F, D, C, Zba,
//! Zbb, Zbs, Zcb, Zcmp, Zicsr, Zifencei and the machine-mode instructions; anything else does not
//! decode.

#![forbid(unsafe_code)]

mod attributes;
mod compressed;
pub mod custom;
mod display;
mod format;
mod instruction;
mod isa;
pub mod opcodes;
mod register;
mod table;
pub mod target;
mod zcmp;

pub use attributes::architecture_attribute;
pub use compressed::compress;
pub use format::Format;
pub use instruction::{Instruction, SEMIHOSTING_CALL, decode};
pub use isa::{Isa, Xlen, named_extensions};
pub use register::Register;
pub use table::{Memory, Op};
