//! Verifies a compiled codec and extracts its inline sequences.
//!
//! The runtime has one C routine for each kind of load and store, built on the policy's
//! `ml_encode` and `ml_decode`. This crate runs them in the simulator: `verify` checks what the
//! policy claims, and `extract` turns the path that valid cells take into a sequence for the
//! weaver. So a codec is written once, in C, and every policy takes the same route.

#![forbid(unsafe_code)]

mod extract;
mod image;
mod machine;
mod simplify;
mod verify;

pub use image::encode_image;

use machine::Machine;
use memloom_records::Stamp;
use memloom_riscv::{Memory, Op};
use memloom_weaver::Codec;
use serde::{Deserialize, Serialize};

/// All that the compiler and the object rewriter need to know about a policy.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub stamp: Stamp,
    pub codec: Codec<Op>,
    pub is_bytewise: bool,
}

impl Plan {
    /// The environment variable through which the driver names a stored plan to the plugin.
    pub const VARIABLE: &str = "MEMLOOM_PLAN";
    /// The plugin needs debug information to see which objects are volatile. With one of these as
    /// the unit's flags, the driver says that the user asked for less.
    pub const DROP_DEBUG_INFORMATION: &str = "memloom-drop-debug-information";
    pub const KEEP_ONLY_LINE_TABLES: &str = "memloom-keep-only-line-tables";
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ml_decode does not undo ml_encode: at address {address:#010x}, {value:#010x} is encoded as {{{:#010x}, {:#010x}}}, {outcome}", cells[0], cells[1])]
    NotUndone { value: u32, address: u32, cells: [u32; 2], outcome: String },
    #[error("ml_encode {outcome} for the value {value:#010x} at address {address:#010x}")]
    NotEncoded { value: u32, address: u32, outcome: String },
    #[error("the policy declares ML_BYTEWISE, but {0}")]
    NotBytewise(String),
    #[error("the runtime has no symbol `{0}`")]
    MissingSymbol(String),
    #[error("the section at {0:#010x} holds code, which would be encoded with the data around it")]
    CodeInProtectedMemory(u32),
    #[error(transparent)]
    Load(#[from] memloom_sim::LoadError),
    #[error(transparent)]
    Image(#[from] memloom_objects::Error),
}

/// `runtime` is the runtime with the policy in it, linked by itself.
pub fn plan(runtime: &[u8], name: &str) -> Result<Plan, Error> {
    let mut machine = Machine::new(runtime)?;
    let is_bytewise = machine.declares_bytewise()?;
    verify::round_trips(&mut machine)?;
    if is_bytewise {
        verify::bytewise(&mut machine)?;
    }
    let word_load = extract::sequence(&mut machine, Op::Lw)?;
    let mut sequences = Vec::new();
    for &op in Op::ALL {
        let (bytes, is_load) = match op.memory() {
            Some(Memory::Load { bytes, .. }) => (bytes, true),
            Some(Memory::Store { bytes }) => (bytes, false),
            _ => continue,
        };
        let mut sequence = extract::sequence(&mut machine, op)?;
        if let Some(word_load) = word_load.as_ref().filter(|_| is_load && bytes < 4) {
            if is_bytewise && verify::commutes_with_extension(&mut machine, op)? {
                let narrowed = simplify::narrow(word_load, op);
                sequence =
                    sequence.into_iter().chain(narrowed).rev().min_by_key(|each| each.code.len());
            }
            sequence
                .iter_mut()
                .for_each(|each| each.suits_plain_objects |= word_load.suits_plain_objects);
        }
        if let Some(mut sequence) = sequence {
            // A part of a whole-word code involves its neighbours. A load that returns the first
            // cell is safe all the same: if it is torn, a check fails and the runtime reads again.
            sequence.needs_indivisibility =
                !is_bytewise && bytes < 4 && !(is_load && sequence.suits_plain_objects);
            sequences.push((op, sequence));
        }
    }
    let fingerprint = verify::fingerprint(&mut machine, is_bytewise)?;
    let stamp = Stamp { fingerprint, layout: "split".to_owned(), name: name.to_owned() };
    Ok(Plan { stamp, codec: Codec { sequences }, is_bytewise })
}
