//! Rewrites relocatable objects and edits linked images.

#![forbid(unsafe_code)]

pub mod archive;
mod debug;
pub mod elf;
pub mod image;
pub mod moves;
mod plain;
pub mod rewrite;

pub use plain::{PlainUses, plain_uses};

const OWN_SYMBOL_PREFIX: &str = "__memloom_";

/// Why a file cannot be read, changed or written. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is damaged: {0}")]
    Damaged(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("cannot read the thin archive's member {}: {cause}", path.display())]
    ThinMember { path: std::path::PathBuf, cause: std::io::Error },
    #[error("the image holds no byte for address {0:#x}")]
    NotLoaded(u64),
    #[error("the image already holds a byte for address {0:#x}")]
    AlreadyLoaded(u64),
    #[error("cannot write the object: {0}")]
    Write(#[from] object::write::Error),
}

impl From<object::read::Error> for Error {
    fn from(error: object::read::Error) -> Self {
        Error::Damaged(error.to_string())
    }
}
