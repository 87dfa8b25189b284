//! Turns memory accesses into encoded accesses, on any target.
//!
//! An adapter describes a function whose registers are already allocated ([`Function`]) and gets
//! back what to put in its place ([`Woven`]). The weaver knows neither LLVM nor ELF, and a target
//! only through [`Target`].
//!
//! The phases, none of which changes an earlier one's result:
//!
//! 1. `flow` orders the blocks, and finds loops, live registers and bases that are used again.
//! 2. `pins` decides which second addresses stay in a register around which loop.
//! 3. `walk` goes through the blocks, tracking `seconds`, and has `site` expand each access with
//!    the registers that `slots` asks for and `scratch` finds, unless `sharing` makes it a call.
//! 4. `layout` places the out-of-line code and keeps jumps in range.
//!
//! [`observe`] leaves the accesses as they are and makes room for hooks; it needs phases 1 and 4.

#![forbid(unsafe_code)]

mod codec;
mod flow;
mod input;
mod layout;
mod output;
mod pins;
mod probes;
mod registers;
mod scratch;
mod seconds;
mod sharing;
mod site;
mod slots;
mod target;
mod walk;

pub use codec::{Codec, PlainMemory, Role, Sequence, Value};
pub use input::{Access, Block, Effect, Function, Reach, Step};
pub use output::{Code, Immediate, Instruction, Label, Piece, Site, Treatment, Woven, WovenBlock};
pub use probes::{Watched, observe};
pub use registers::{Register, RegisterSet};
pub use target::{Target, Window};

pub fn weave<T: Target>(
    target: &T,
    function: &Function<T::Op>,
    codec: &Codec<T::Op>,
) -> Woven<T::Op> {
    let flow = flow::Flow::of(function, |access| codec.shared_base(target, access));
    // No second address outlives the call of a routine.
    let holders = if codec.shares_routines { &[] } else { target.temporaries() };
    let pins = pins::choose(function, &flow, holders);
    layout::place::<T>(function, walk::walk(target, function, codec, &flow, &pins))
}
