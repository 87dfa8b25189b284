//! Hooks at the machine level.
//!
//! `hook` reads what the policies' hooks were compiled to, `sources` says where each access comes
//! from, `probe` writes the code around it, and `table` holds the `ml_site` that a hook receives.

mod hook;
mod lines;
mod probe;
mod sources;
pub(super) mod table;
mod tags;

pub use hook::Hook;
pub(super) use lines::Linked;
pub(super) use probe::{Probes, Report};
pub(super) use sources::Sources;
pub(super) use tags::Tags;

use crate::elf::Symbol;
use memloom_records::Source;
use object::elf::{self, RelocationType};

/// One policy's hooks.
pub struct Watcher<'a> {
    pub on_load: Option<Hook>,
    pub on_store: Option<Hook>,
    pub wants: Box<dyn Fn(&Source) -> bool + Sync + 'a>,
}

pub struct Observer<'a> {
    /// In the order in which they are called.
    pub watchers: Vec<Watcher<'a>>,
    /// A codec is woven in afterwards. Each copy of a hook would then grow too much, so they are
    /// called.
    pub is_encoded_next: bool,
    /// The name of the sections with the sites and their texts.
    pub table_section: &'a str,
}

/// Whose code an object has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// memloom's part of the C library. Unlike picolibc it may reach devices.
    Support,
    /// The C library or libgcc, which keep to the calling convention and reach no device.
    Library,
    /// A policy, or the runtime that it needs. Hooks do not see it.
    Policy,
}

/// An operand that the linker fills in.
#[derive(Clone)]
pub(super) enum Link {
    Symbol(RelocationType, String, i64),
    /// The upper part of the distance to this entry of the section's table.
    Site(usize),
    Call(String),
}

/// Watching starts here at the latest.
pub(super) fn is_main(symbol: &Symbol) -> bool {
    symbol.name == "main" && (symbol.kind == elf::STT_FUNC || symbol.bind != elf::STB_LOCAL)
}
