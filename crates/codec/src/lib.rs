//! Verifies a compiled codec and extracts its inline sequences.
//!
//! The runtime has one C routine for each kind of integer load and store, built on the policy's
//! `ml_encode` and `ml_decode`. This crate runs them in the simulator: `verify` checks what the
//! policy claims, `extract`, `simplify` and `branching` turn the paths that valid cells take into a sequence for
//! the weaver, and `float` builds the floating-point ones from those. So a codec is written once,
//! in C, and every policy takes the same route.

#![forbid(unsafe_code)]

mod branching;
mod encoder;
mod extract;
mod float;
mod machine;
mod simplify;
mod verify;

pub use encoder::{Encoder, check_ignores_own_address};
pub use machine::{SAMPLE_BYTES, sample_area};

use machine::Machine;
use memloom_records::Layout;
use memloom_riscv::target::RiscV;
use memloom_riscv::{Memory, Op};
use memloom_weaver::{Codec, PlainMemory, Role, Sequence, Target, Value};
use serde::{Deserialize, Serialize};

/// Beyond this many instructions, the gain over a call no longer pays for the room.
const INLINE_LIMIT: usize = 64;

/// What shapes woven code, besides the policy and the architecture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub layout: Layout,
    /// Constants stay single.
    pub plain_constants: bool,
    /// Ordinary pointers may reach plain memory that has no room for second cells.
    pub checks_everything: bool,
    /// Accesses call shared routines where they can. Such code links with any other.
    pub shares_routines: bool,
}

/// All that the compiler and the object rewriter need to know about a codec.
#[derive(Clone, Serialize, Deserialize)]
pub struct Encoding {
    /// The same for two codecs if code woven for one may be linked with the other.
    pub fingerprint: String,
    pub target: RiscV,
    pub codec: Codec<Op>,
    pub is_bytewise: bool,
    pub settings: Settings,
}

impl Encoding {
    pub fn has_optional_checks(&self) -> bool {
        self.codec.has_optional_checks()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "ml_decode does not undo ml_encode: at address {address:#010x}, {value:#010x} is encoded as {{{:#010x}, {:#010x}}}, {outcome}",
        cells[0], cells[1]
    )]
    NotUndone { value: u64, address: u32, cells: [u64; 2], outcome: String },
    #[error("ml_encode {outcome} for the value {value:#010x} at address {address:#010x}")]
    NotEncoded { value: u64, address: u32, outcome: String },
    #[error("the policy declares ML_BYTEWISE, but {0}")]
    NotBytewise(String),
    #[error(
        "its cells or its state depend on the address of its own code or data, which differs in every program; keep an index in place of a pointer"
    )]
    UsesOwnAddress,
    #[error("the runtime has no symbol `{0}`")]
    MissingSymbol(String),
    #[error(transparent)]
    Load(#[from] memloom_sim::LoadError),
    #[error(transparent)]
    Image(#[from] memloom_objects::Error),
}

/// `probe` is the runtime with the policy in it, linked by itself.
pub fn encoding(probe: &[u8], settings: Settings) -> Result<Encoding, Error> {
    let mut machine = Machine::new(probe, settings.layout)?;
    let target = machine.target;
    let is_bytewise = machine.declares_bytewise()?;
    let fingerprint = verify::fingerprint(&mut machine, is_bytewise, settings)?;
    verify::round_trips(&mut machine)?;
    if is_bytewise {
        verify::bytewise(&mut machine)?;
    }
    let mut sequences = integer_sequences(&mut machine, is_bytewise)?;
    sequences.extend(float::sequences(&machine, &sequences)?);
    // The rest is for the access's own operands, a holder, an address and the interrupt state.
    let register_limit = target.temporaries().len().min(17) - 6;
    sequences.retain(|(_, sequence)| sequence.register_count() <= register_limit);
    let plain_memory = match settings {
        Settings { checks_everything: true, plain_constants, .. } => {
            PlainMemory::Regions { has_constants: plain_constants }
        }
        Settings { plain_constants: true, .. } => PlainMemory::Constants,
        _ => PlainMemory::Objects,
    };
    let codec = Codec::new(sequences, plain_memory).sharing_routines(settings.shares_routines);
    Ok(Encoding { fingerprint, target, codec, is_bytewise, settings })
}

fn integer_sequences(
    machine: &mut Machine,
    is_bytewise: bool,
) -> Result<Vec<(Op, Sequence<Op>)>, Error> {
    let target = machine.target;
    let word_load = extract::sequence(machine, target.word_ops()[0])?;
    let mut sequences = Vec::new();
    for &op in Op::ALL.iter().filter(|op| op.exists_on(target.isa.xlen)) {
        let (bytes, is_load) = match op.memory() {
            Some(Memory::Load { bytes, .. }) => (bytes, true),
            Some(Memory::Store { bytes }) => (bytes, false),
            _ => continue,
        };
        let is_narrow = bytes < target.isa.xlen.bytes();
        let mut sequence = extract::sequence(machine, op)?;
        let word_load = word_load.as_ref().filter(|_| is_load && is_narrow);
        if let Some(word_load) = word_load
            && is_bytewise
            && !word_load.has_branches()
            && verify::commutes_with_extension(machine, op)?
        {
            let narrowed = sequence
                .as_ref()
                .filter(|own| !own.has_branches())
                .and_then(|own| simplify::narrow(word_load, own, op));
            sequence = narrowed.into_iter().chain(sequence).min_by_key(|each| each.code.len());
        }
        let Some(mut sequence) = sequence.filter(|each| each.code.len() <= INLINE_LIMIT) else {
            continue;
        };
        sequence.suits_plain_objects |= word_load.is_some_and(|word| word.suits_plain_objects);
        // A part of a whole-word code involves its neighbours. A load that returns the first cell
        // is safe all the same: if it is torn, any check fails and the runtime reads again.
        sequence.needs_indivisibility |=
            !is_bytewise && is_narrow && !(is_load && sequence.suits_plain_objects);
        sequence.is_repeatable = target.layout == Layout::Split && is_repeatable(&sequence, op);
        sequences.push((op, sequence));
    }
    Ok(sequences)
}

/// The form that [`PERFORM_PREFIX`](memloom_records::symbols::PERFORM_PREFIX) describes.
fn is_repeatable(sequence: &Sequence<Op>, op: Op) -> bool {
    let start = sequence.code.iter().position(|(role, _)| *role == Role::Locate);
    let [(_, first), (Role::Locate, second), between @ .., (Role::Check, check)] =
        &sequence.code[start.unwrap_or_default()..]
    else {
        return false;
    };
    let reads = |load: &simplify::Template, base| {
        (load.op, load.sources[0], load.immediate) == (op, Some(base), 0)
    };
    // A comparison with zero could be compressed.
    let compares_two = check.sources.iter().all(|each| matches!(each, Some(Value::Temporary(_))));
    sequence.result.is_some_and(|result| first.result == Some(Value::Temporary(result)))
        && reads(first, Value::Base)
        && reads(second, Value::SecondBase)
        && between.iter().all(|(role, _)| *role == Role::Compute)
        && check.op == Op::Bne
        && compares_two
        && !sequence.has_branches()
}
