//! Reads the files that `--policy=trace` writes, and summarises, draws and exports them.
//!
//! Everything takes one pass, so a trace may come from a pipe, and nothing keeps accesses.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut reader = memloom_trace::Reader::new(std::fs::File::open("app.mltrace")?)?;
//! while let Some(batch) = reader.next_batch()? {
//!     for access in batch.accesses {
//!         println!("{:#x} at line {}", access.address, batch.site(access).source.line);
//!     }
//! }
//! println!("{}", reader.ending());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod bits;
mod chunks;
pub mod export;
pub mod filter;
pub mod groups;
mod lane;
pub mod locality;
pub mod picture;
mod reader;
mod reuse;
pub mod units;

pub use memloom_records::Source;
pub use reader::{Ending, Reader, Recording};

/// One load or store, of one to eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: u64,
    /// Zero unless [`Recording::has_values`].
    pub value: u64,
    /// What `ml_context()` gave.
    pub context: u64,
    /// An index into [`Batch::sites`], which means the same throughout the trace.
    pub site: u32,
    pub size: u8,
    pub is_store: bool,
}

impl Access {
    pub fn kind(&self) -> &'static str {
        if self.is_store { "store" } else { "load" }
    }
}

/// The `ml_site` that a hook received.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub id: u64,
    pub source: Source,
}

/// Consecutive accesses of one thread.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// How many accesses the trace has before these.
    pub first: u64,
    /// From 1, in the order of the threads' first accesses.
    pub thread: u32,
    pub accesses: &'a [Access],
    /// All that the trace has described so far.
    pub sites: &'a [Site],
}

impl<'a> Batch<'a> {
    pub fn site(&self, access: &Access) -> &'a Site {
        &self.sites[access.site as usize]
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a trace; a program that was built with --policy=trace writes one")]
    NotATrace,
    #[error("it was cut short within its header, and holds no access")]
    NoHeader,
    #[error("it has format version {0}, and this memloom reads version {known}", known = chunks::VERSION)]
    Version(u64),
    #[error("it is damaged in the chunk at byte {offset}: {cause}")]
    Damaged { offset: u64, cause: &'static str },
    #[error(transparent)]
    Read(#[from] std::io::Error),
}
