//! Custom instructions: how each is encoded, and what its C function does.

use memloom_records::instructions::{Declared, Memory};
use memloom_riscv::Isa;
use serde::{Deserialize, Serialize};

/// The kind of a declaration. Its fields are the function's name, the function, the encoding, and a
/// number for each `%` in that.
pub const DECLARATION: &str = "instruction";
/// In a policy's directory: a [`Meaning`] for each such declaration, as JSON.
pub const MEANINGS: &str = "meanings.json";
pub const BUILTIN_PREFIX: &str = "__builtin_ml_";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Instructions {
    pub all: Vec<Instruction>,
    /// The program has the illegal-instruction handler.
    pub is_emulated: bool,
}

impl Instructions {
    /// By its mnemonic, or by the name of its function.
    pub fn named(&self, name: &str) -> Option<&Instruction> {
        self.all.iter().find(|each| each.declared.name == name || each.function == name)
    }

    pub fn declared(&self) -> Vec<Declared> {
        self.all.iter().map(|each| each.declared.clone()).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Instruction {
    pub declared: Declared,
    /// What the source calls its function.
    pub function: String,
    /// `FILE:LINE`
    pub place: String,
    pub meaning: Meaning,
    pub isa: Isa,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Meaning {
    pub symbol: String,
    pub parameters: Vec<Type>,
    pub result: Option<Type>,
    /// With `At`, the address is the first parameter that is a pointer.
    pub memory: Memory,
    pub has_state: bool,
    /// It does what an ordinary load or store does. The value may be wider than the access.
    pub is_plain_access: bool,
    pub may_use_floating_point: bool,
    /// What to look for in a program, or why the instruction is never fused.
    pub pattern: Result<Pattern, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Pointer,
    Integer { bits: u32, is_signed: bool },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Pattern {
    Computes(Term),
    Stores { place: Place, value: Term, returns: Option<Returned> },
}

/// What a read-modify-write returns.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Returned {
    OldValue,
    NewValue,
}

/// An integer of some width.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub bits: u32,
    pub form: Form,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Parameter(usize),
    Constant(u64),
    Load(Place),
    Operation(Operator, Vec<Term>),
}

/// A parameter that is a pointer, perhaps plus an index times a number of bytes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub pointer: usize,
    pub index: Option<(Box<Term>, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight {
        is_signed: bool,
    },
    /// Shifts two values as one; a rotation if they are the same.
    FunnelLeft,
    FunnelRight,
    SignExtend,
    ZeroExtend,
    Truncate,
    /// One that needs every bit of its operands. `swapped` gives the same result from its two
    /// operands in the other order.
    Other {
        name: String,
        swapped: Option<String>,
    },
}
