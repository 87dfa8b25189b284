//! Replaces an access by a call, to save room.
//!
//! ```text
//!   address = base + offset
//!   call the routine for this kind of access and this result, or this value to store
//! ```
//!
//! A routine is an access at that address, woven as any other that may reach a plain object.

use crate::scratch::Position;
use crate::seconds::Seconds;
use crate::{Access, Code, Codec, Effect, Reach, RegisterSet, Site, Target, Treatment};

/// A store this short takes less room than a call, if another can share its second address.
const SHORT_SEQUENCE: usize = 2;

/// `None` if the access must have its own code, or is better off with it.
pub(crate) fn call<T: Target>(
    target: &T,
    Position { function, flow, step, .. }: Position<T::Op>,
    access: &Access<T::Op>,
    codec: &Codec<T::Op>,
    (code, seconds): (&mut Code<T::Op>, &mut Seconds),
) -> Option<Site<T::Op>> {
    let is_ordinary = matches!(access.reach, Reach::Protected | Reach::Object);
    if !codec.shares_routines || !is_ordinary || access.indivisible {
        return None;
    }
    let (instruction, sequence) = (&access.instruction, codec.sequence(target, access, false)?);
    let registers = &target.routine_registers()[..codec.routine_register_count(target)];
    let free = function.scratch - flow.live_before[step] - function.steps[step].writes;
    let next_is_alike = function.steps.get(step + 1).is_some_and(|next| {
        matches!(&next.effect, Effect::Access(next) if next.instruction.result.is_none())
            && flow.base[step + 1] == flow.base[step]
    });
    let has_second = seconds.iter().any(|second| Some(second.base) == flow.base[step]);
    let is_short = sequence.code.len() <= SHORT_SEQUENCE && (has_second || next_is_alike);
    if is_short || !(registers.iter().copied().collect::<RegisterSet>() - free).is_empty() {
        return None;
    }
    let (call, base) = (target.call_routine(instruction)?, instruction.sources[0]?);
    let start = code.label_here();
    code.push(T::add(registers[1], base, instruction.immediate));
    code.push(call);
    // The audit takes a routine to change any register.
    seconds.forget(RegisterSet::ALL);
    Some(Site { step, start, end: code.label_here(), treatment: Treatment::Shared })
}
