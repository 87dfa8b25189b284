//! Gives each temporary of a sequence a place, with as few extra registers as it can.

use crate::{Sequence, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// The register that the load defines.
    Destination,
    /// The register that holds the second base, once the sequence is done with that.
    Holder,
    Scratch(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    /// There is none, or it must never hold an unchecked value.
    Unusable,
    Free,
    /// It is the base as well, which the runtime needs if a check fails.
    Base,
}

pub(crate) struct Slots {
    /// By temporary.
    pub of: Vec<Slot>,
    pub scratch_count: usize,
    /// A failed check finds the base overwritten, and must work it out from the holder.
    pub base_is_lost: bool,
}

pub(crate) fn assign<Op>(
    sequence: &Sequence<Op>,
    destination: Destination,
    keep_holder: bool,
) -> Slots {
    if sequence.has_branches() {
        // Any temporary may be live anywhere, and they are numbered without gaps.
        let numbers = sequence.code.iter().filter_map(|(_, each)| match each.result {
            Some(Value::Temporary(number)) => Some(usize::from(number) + 1),
            _ => None,
        });
        let scratch_count = numbers.max().unwrap_or(0);
        return Slots {
            of: (0..scratch_count).map(Slot::Scratch).collect(),
            scratch_count,
            base_is_lost: false,
        };
    }
    let after_checks = sequence.last_check().map_or(0, |check| check + 1);
    let last_second = sequence.last_read(Value::SecondBase);
    let last_base = sequence.last_read(Value::Base).unwrap_or(0);
    let written_at = |temporary: u8| {
        let value = Some(Value::Temporary(temporary));
        sequence.code.iter().position(|(_, instruction)| instruction.result == value)
    };
    let destination_from = match destination {
        Destination::Unusable => usize::MAX,
        Destination::Free => 0,
        Destination::Base if last_second.is_some() => last_base,
        Destination::Base => last_base.max(after_checks),
    };
    let result_at = sequence.result.and_then(written_at).filter(|&at| at >= destination_from);
    let base_is_lost =
        destination == Destination::Base && result_at.is_some() && destination_from < after_checks;
    let holder_from = match last_second {
        Some(last) if !keep_holder => last.max(if base_is_lost { after_checks } else { 0 }),
        _ => usize::MAX,
    };

    // Each slot, and the first instruction that may write it.
    let mut slots = vec![(Slot::Destination, destination_from), (Slot::Holder, holder_from)];
    // A sequence for offset zero has lost an instruction, and kept its numbers.
    let mut of = vec![Slot::Destination; sequence.code.len() + 1];
    for (at, (_, instruction)) in sequence.code.iter().enumerate() {
        let Some(value @ Value::Temporary(temporary)) = instruction.result else { continue };
        let is_result = sequence.result == Some(temporary);
        let last = if is_result { usize::MAX } else { sequence.last_read(value).unwrap_or(at) };
        let fits = |&(slot, from): &(Slot, usize)| match slot {
            Slot::Destination if is_result => result_at.is_some(),
            Slot::Destination => from <= at && result_at.is_some_and(|result| last <= result),
            _ => from <= at,
        };
        let index = slots.iter().position(fits).unwrap_or_else(|| {
            slots.push((Slot::Scratch(slots.len() - 2), at));
            slots.len() - 1
        });
        slots[index].1 = last;
        of[usize::from(temporary)] = slots[index].0;
    }
    Slots { of, scratch_count: slots.len() - 2, base_is_lost }
}
