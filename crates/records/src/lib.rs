//! The records and symbols that memloom leaves in objects and programs.
//!
//! They are all that the compiler, the object rewriter and the audit have in common. Both
//! sections are plain sequences of self-contained entries, each with its own version, so the
//! linker's concatenation of them is well formed. Neither is loaded.

#![forbid(unsafe_code)]

mod site;
mod stamp;
pub mod symbols;

pub use site::{Claim, Origin, Record, SITES_SECTION};
pub use stamp::{STAMP_SECTION, Stamp};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("section {0} is damaged")]
    Damaged(&'static str),
    #[error("section {0} has format version {1}, which needs a newer memloom")]
    Version(&'static str, u32),
}
