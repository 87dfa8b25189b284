use crate::slots::{self, Destination};
use crate::{Access, Immediate, Instruction, Reach, Register, Target};
use serde::{Deserialize, Serialize};

/// A codec as the weaver sees it: the inline code for each kind of access. The runtime performs
/// any kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codec<Op> {
    /// For each kind, the sequence for any offset and the one for an offset of zero.
    sequences: Vec<(Op, [Sequence<Op>; 2])>,
    pub plain_memory: PlainMemory,
    /// Whether an access calls a routine that has its sequence, where it can.
    pub shares_routines: bool,
}

/// What an ordinary access may meet in plain memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlainMemory {
    /// Objects that have room for second cells.
    Objects,
    /// Those, and all constants.
    Constants,
    /// Memory with no such room.
    Regions { has_constants: bool },
}

/// The code for the case that all is well. Unless it has branches, each temporary is written
/// once. No store comes before a check, so the runtime can start the access afresh when a check fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence<Op> {
    pub code: Vec<(Role, Instruction<Op, Value, i32>)>,
    /// The temporary that an integer load yields.
    pub result: Option<u8>,
    /// Whether it is also right on a plain object that has room for second cells.
    pub suits_plain_objects: bool,
    /// Whether it touches anything that an interrupt handler may rightly be using.
    pub needs_indivisibility: bool,
    /// Whether the runtime can read the access from the sequence itself, given its first load.
    pub is_repeatable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// The access's base register.
    Base,
    /// A register that holds the base's second address.
    SecondBase,
    /// What a store stores.
    Data,
    /// What a load defines, if that is not an integer register.
    Loaded,
    Fixed(Register),
    Temporary(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Compute,
    /// Its first source is one of the two bases, and the access's offset adds to its immediate.
    Locate,
    /// The same, for an addition that only yields an address.
    Address,
    /// Yields an address in the runtime's data; the immediate says how far into it.
    Anchor,
    /// A branch that is taken when the runtime must step in.
    Check,
    /// A branch or a jump within the sequence. Its immediate is the index of its target.
    Branch,
}

impl<Op: Clone> Sequence<Op> {
    /// The same, for when the base is the whole address.
    fn at_offset_zero(&self) -> Self {
        let mut sequence = self.clone();
        let is_copy = |(role, each): &(Role, Instruction<Op, Value, i32>)| {
            *role == Role::Address && each.sources[0] == Some(Value::Base) && each.immediate == 0
        };
        if let Some(at) = sequence.code.iter().position(is_copy).filter(|_| !self.has_branches()) {
            let address = sequence.code.remove(at).1.result;
            let sources = sequence.code.iter_mut().flat_map(|(_, each)| &mut each.sources);
            sources
                .filter(|source| **source == address)
                .for_each(|source| *source = Some(Value::Base));
        }
        sequence
    }
}

impl<Op> Sequence<Op> {
    /// The most registers that its temporaries need.
    pub fn register_count(&self) -> usize {
        slots::assign(self, Destination::Unusable, true).scratch_count
    }

    pub fn has_branches(&self) -> bool {
        self.code.iter().any(|(role, _)| *role == Role::Branch)
    }

    pub(crate) fn first_read(&self, value: Value) -> Option<usize> {
        self.code.iter().position(|(_, instruction)| instruction.sources.contains(&Some(value)))
    }

    pub(crate) fn last_read(&self, value: Value) -> Option<usize> {
        self.code.iter().rposition(|(_, instruction)| instruction.sources.contains(&Some(value)))
    }

    pub(crate) fn last_check(&self) -> Option<usize> {
        self.code.iter().rposition(|(role, _)| *role == Role::Check)
    }

    /// Whether every instruction that reads `base` can take its share of this offset.
    pub(crate) fn takes_offset<T: Target>(
        &self,
        target: &T,
        base: Value,
        offset: Immediate,
    ) -> bool {
        let is_located = |role: &Role| matches!(role, Role::Locate | Role::Address);
        let mut readers = self
            .code
            .iter()
            .filter(|(role, each)| is_located(role) && each.sources[0] == Some(base));
        readers.all(|(_, each)| located(target, base, offset, each.immediate).is_some())
    }
}

/// The immediate for an instruction that reaches `extra` bytes beyond an access's place.
pub(crate) fn located<T: Target>(
    target: &T,
    base: Value,
    offset: Immediate,
    extra: i32,
) -> Option<Immediate> {
    let stride = if base == Value::SecondBase { target.stride() } else { 1 };
    match offset {
        Immediate::Number(number) => {
            let sum = number.checked_mul(stride)?.checked_add(extra)?;
            T::offset_fits(sum).then_some(Immediate::Number(sum))
        }
        symbolic => (stride == 1 && extra == 0).then_some(symbolic),
    }
}

impl<Op: Clone + PartialEq> Codec<Op> {
    pub fn new(sequences: Vec<(Op, Sequence<Op>)>, plain_memory: PlainMemory) -> Self {
        let both = |(op, sequence): (Op, Sequence<Op>)| {
            let at_zero = sequence.at_offset_zero();
            (op, [sequence, at_zero])
        };
        Self {
            sequences: sequences.into_iter().map(both).collect(),
            plain_memory,
            shares_routines: false,
        }
    }

    pub fn sharing_routines(self, shares_routines: bool) -> Self {
        Self { shares_routines, ..self }
    }

    /// The kinds of access that have a sequence.
    pub fn operations(&self) -> impl Iterator<Item = &Op> {
        self.sequences.iter().map(|(op, _)| op)
    }

    /// How many of [`Target::routine_registers`] its shared routines take.
    pub fn routine_register_count<T: Target>(&self, target: &T) -> usize {
        let need = |sequence: &Sequence<Op>| {
            let destination = sequence.result.map_or(Destination::Unusable, |_| Destination::Free);
            let scratch = slots::assign(sequence, destination, false).scratch_count;
            scratch + usize::from(sequence.needs_indivisibility)
        };
        let integer = self.sequences.iter().filter(|(_, [sequence, _])| {
            sequence.code.iter().all(|(_, each)| each.result != Some(Value::Loaded))
        });
        let most = integer.map(|(_, [_, at_zero])| need(at_zero)).max().unwrap_or_default();
        // The link, the address and the second address.
        (3 + most).min(target.routine_registers().len())
    }

    /// Whether some range checks are there only for plain objects whose addresses escape.
    pub fn has_optional_checks(&self) -> bool {
        !matches!(self.plain_memory, PlainMemory::Regions { .. })
            && self.sequences.iter().any(|(_, [sequence, _])| !sequence.suits_plain_objects)
    }

    /// For a program in which none does.
    pub fn without_optional_checks(&self) -> Self {
        let mut codec = self.clone();
        let sequences = codec.sequences.iter_mut().flat_map(|(_, both)| both);
        sequences.for_each(|sequence| sequence.suits_plain_objects = true);
        codec
    }

    pub(crate) fn sequence<T: Target>(
        &self,
        target: &T,
        access: &Access<Op>,
        at_offset_zero: bool,
    ) -> Option<&Sequence<Op>> {
        let Instruction { op, sources: [_, data], .. } = &access.instruction;
        let (_, both) = self.sequences.iter().find(|(known, _)| known == op)?;
        // With a register whose value is fixed, some branches would be dead, and the audit
        // believes no access that it cannot reach.
        let is_fixed = data.is_some_and(|data| !target.temporaries().contains(&data));
        Some(&both[usize::from(at_offset_zero)])
            .filter(|sequence| !(is_fixed && sequence.has_branches()))
    }

    /// Whether the access's address must first be put in a register, for want of an offset that
    /// the sequence can take.
    pub(crate) fn forms_address<T: Target>(&self, target: &T, access: &Access<Op>) -> bool {
        let offset = access.instruction.immediate;
        // A second address can be made to suit any number.
        let from_second =
            if matches!(offset, Immediate::Number(_)) { Immediate::Number(0) } else { offset };
        let suits = |sequence: &Sequence<Op>| {
            sequence.takes_offset(target, Value::Base, offset)
                && sequence.takes_offset(target, Value::SecondBase, from_second)
        };
        !(access.offset_is_portable && self.sequence(target, access, false).is_none_or(suits))
    }

    /// The base register whose second address this access can take from earlier code.
    pub(crate) fn shared_base<T: Target>(
        &self,
        target: &T,
        access: &Access<Op>,
    ) -> Option<Register> {
        self.sequence(target, access, false)?.last_read(Value::SecondBase)?;
        access.instruction.sources[0]
            .filter(|_| access.reach != Reach::Plain && !self.forms_address(target, access))
    }
}
