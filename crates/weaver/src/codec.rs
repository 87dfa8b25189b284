use crate::{Access, Instruction, Reach, Register};
use serde::{Deserialize, Serialize};

/// A codec as the weaver sees it: the inline code for each kind of access. The runtime performs
/// any kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codec<Op> {
    pub sequences: Vec<(Op, Sequence<Op>)>,
}

/// Straight-line code for the case that all is well. Each temporary is written once, and no
/// store comes before a check, so the runtime can start the access afresh when a check fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence<Op> {
    pub code: Vec<(Role, Instruction<Op, Value, i32>)>,
    /// The temporary that a load yields.
    pub result: Option<u8>,
    /// Whether it is also right on a plain object that has room for second cells.
    pub suits_plain_objects: bool,
    /// Whether it touches bytes that an interrupt handler may rightly be using.
    pub needs_indivisibility: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// The access's base register.
    Base,
    /// A register that holds the base plus D.
    SecondBase,
    /// What a store stores.
    Data,
    Fixed(Register),
    Temporary(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Compute,
    /// Its first source is one of the two bases, and its immediate becomes the access's offset.
    /// Nothing else reads a base.
    Locate,
    /// A branch that is taken when the runtime must step in.
    Check,
}

impl<Op> Sequence<Op> {
    pub(crate) fn last_read(&self, value: Value) -> Option<usize> {
        self.code.iter().rposition(|(_, instruction)| instruction.sources.contains(&Some(value)))
    }

    pub(crate) fn last_check(&self) -> Option<usize> {
        self.code.iter().rposition(|(role, _)| *role == Role::Check)
    }
}

impl<Op: PartialEq> Codec<Op> {
    pub(crate) fn sequence(&self, op: &Op) -> Option<&Sequence<Op>> {
        self.sequences.iter().find(|(known, _)| known == op).map(|(_, sequence)| sequence)
    }

    /// The base register whose second address this access can take from earlier code.
    pub(crate) fn shared_base(&self, access: &Access<Op>) -> Option<Register> {
        let sequence = self.sequence(&access.instruction.op)?;
        sequence.last_read(Value::SecondBase)?;
        access.instruction.sources[0]
            .filter(|_| access.reach != Reach::Plain && access.offset_is_portable)
    }
}
