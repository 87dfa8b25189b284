//! Judges every memory instruction of a linked program from its bytes.
//!
//! The audit shares no logic with the weaver and knows none of its sequences. A record only says
//! where to look and what to expect there; an instruction that nothing vouches for is missed.
//!
//! | Phase | Finds |
//! |---|---|
//! | `image`, `memory_map` | the code, the symbols and the records, and what memory is protected |
//! | `code`, `repeat` | the instructions, and where control goes from each |
//! | `flow`, `facts` | which registers follow from which, at every instruction |
//! | `shape` | each site with its out-of-line code, as a small program of its own |
//! | `sandbox`, `reference` | what the image's own codec does |
//! | `run`, `trial` | whether a shape, when run, agrees with that codec |
//! | `examine` | which records' claims hold, by those facts and trials |
//! | `runtime` | whether the runtime's routines and the initial data agree with it too |
//! | `plain_data` | what is left out of protection, and whether it lies clear of the cells |
//! | `judge` | each instruction's class, and the problems |
//!
//! Six things are assumed: that the runtime's bounds and its reference functions are what their
//! symbols say, that its boot routine prepares `gp` and memory before they are used, that calls
//! follow the calling convention, that indirect jumps land only where the program has an entry,
//! that a custom instruction does what its record declares, and that an access without a range check
//! is not given an address that needs one.

#![forbid(unsafe_code)]

mod access;
mod code;
mod examine;
mod facts;
mod flaw;
mod flow;
mod image;
mod judge;
mod listing;
mod memory_map;
mod plain_data;
mod reference;
mod repeat;
mod report;
mod run;
mod runtime;
mod sandbox;
mod shape;
mod trial;

pub use listing::{Class, Content, Exemption, Function, Line, Listing};
pub use plain_data::{PlainObject, PlainSection};
pub use report::{Counts, OriginCounts, Problem, Report};

/// Why a file could not be audited at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a linked RISC-V program")]
    NotAProgram,
    #[error("a program must lie below 4 GiB, and what starts at {0:#x} does not")]
    TooHigh(u64),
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
