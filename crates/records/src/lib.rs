//! The records and symbols that memloom leaves in objects and programs.
//!
//! They are all that the compiler, the object rewriter and the audit have in common. The
//! sections are plain sequences of self-contained entries, each with its own version, so the
//! linker's concatenation of them is well formed. None is loaded.

#![forbid(unsafe_code)]

pub mod call_paths;
pub mod hooks;
pub mod instructions;
mod json;
mod layout;
mod site;
mod source;
mod stamp;
pub mod symbols;
pub mod tags;
pub mod windows;

pub use layout::Layout;
pub use site::{Claim, Origin, Record, SITES_SECTION};
pub use source::{SiteIds, Source};
pub use stamp::{STAMP_SECTION, Stamp};

/// Lists, each with a closing NUL, the plain or undefined symbols that a module touches only by
/// volatile accesses, so that it hands their addresses to no ordinary access.
pub const CONTAINED_SECTION: &str = ".memloom.contained";
/// In that list: a fixed address may reach an ordinary access.
pub const FIXED_ADDRESS_ESCAPES: &str = "*";

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("section {0} is damaged")]
    Damaged(&'static str),
    #[error("section {0} has format version {1}, which needs a newer memloom")]
    Version(&'static str, u32),
}
