//! Judges every memory instruction of a linked program from its bytes.
//!
//! The audit shares no logic with the weaver and knows none of its sequences. A record only says
//! where to look and what to expect there; an instruction that nothing vouches for is missed.
//!
//! | Phase | Finds |
//! |---|---|
//! | `image` | the code, the symbols and the records |
//! | `code` | the instructions, and where control goes from each |
//! | `flow`, `facts` | which registers differ by a known constant, at every instruction |
//! | `shape` | each site with its out-of-line code, as a small program of its own |
//! | `trial` | whether that program, when run, agrees with the image's own codec (`reference`) |
//! | `examine` | which records' claims hold, by those facts and trials |
//! | `runtime` | whether the runtime's routines and the initial data agree with it too |
//! | `judge` | each instruction's class, and the problems |
//!
//! Four things are assumed: that the runtime's bounds and its reference functions are what their
//! symbols say, that calls follow the calling convention, that `gp` holds the distance when the
//! runtime hands over, and that indirect jumps land only where the program has an entry.

#![forbid(unsafe_code)]

mod code;
mod examine;
mod facts;
mod flow;
mod image;
mod judge;
mod listing;
mod reference;
mod report;
mod runtime;
mod shape;
mod trial;

pub use listing::{Class, Content, Exemption, Function, Line, Listing};
pub use report::{Counts, OriginCounts, Problem, Report};

/// Why a file could not be audited at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a linked 32-bit RISC-V program")]
    NotAProgram,
    #[error("the file is damaged: {0}")]
    Damaged(String),
    #[error("the program has no symbols; audit it before it is stripped")]
    Stripped,
    #[error("the program has encoded accesses, but lacks the symbol {0}")]
    MissingSymbol(&'static str),
    #[error("the audit does not know the layout `{0}`")]
    UnknownLayout(String),
    #[error("the program's memory map is impossible: {0}")]
    MemoryMap(&'static str),
    #[error("the program's codec cannot be run: {0}")]
    Codec(String),
    #[error(transparent)]
    Records(#[from] memloom_records::Error),
}

/// Audits a linked program. A program that is not protected gives a report that has not passed.
pub fn audit(elf: &[u8]) -> Result<Report, Error> {
    let image = image::Image::parse(elf)?;
    let code = code::Code::decode(&image);
    let judgement = judge::judge(&image, &code)?;
    Ok(Report::new(image, code.lines, judgement))
}
