//! What the code generator remembers about the memory that an instruction reaches.

use super::Instruction;
use crate::{ffi, ir};

/// A memory operand: what the code generator remembers about one access.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    /// Where it goes.
    pub place: Place<'a>,
    /// It reads there.
    pub loads: bool,
    /// It writes there.
    pub stores: bool,
    /// It is volatile. An atomic access is not, unless the program says both.
    pub is_volatile: bool,
    /// It is atomic, with any ordering.
    pub is_atomic: bool,
    /// That of its pointer in the IR.
    pub address_space: u32,
    /// `None` if the size is unknown, or varies.
    pub bytes: Option<u64>,
}

/// Where an access goes.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// Anywhere.
    Unknown,
    /// Where a pointer of the IR leads.
    Ir {
        /// The pointer, which alias analysis may have replaced by an equal one.
        pointer: ir::Value<'a>,
        /// The bytes to add to it.
        offset: i64,
    },
    /// A slot for a spilled or a callee-saved register.
    Spill,
    /// A slot at a place that the calling convention fixes.
    Fixed,
    /// Any other slot of the frame.
    Local,
    /// An argument on the stack, for a call that this function makes.
    OutgoingArgument,
    /// The table of a `switch`.
    JumpTable,
    /// The pool of constants that the code generator makes.
    Constants,
}

impl<'a> Instruction<'a> {
    /// Its memory operands. One that loads or stores may have none, and then nothing is known: it
    /// may be volatile. More than one means any of them.
    pub fn memory(self) -> Vec<Memory<'a>> {
        let memory = |index| {
            // SAFETY: the index is in range, and the IR outlives the machine function.
            let (facts, pointer) = unsafe {
                let facts = ffi::ml_instruction_memory(self.0.raw(), self.1, index);
                let pointer = ir::Value::new(facts.pointer);
                (facts, pointer)
            };
            let place = match (facts.place, pointer) {
                (1, Some(pointer)) => Place::Ir { pointer, offset: facts.offset },
                (2, _) => Place::Spill,
                (3, _) => Place::Fixed,
                (4, _) => Place::Local,
                (5, _) => Place::OutgoingArgument,
                (6, _) => Place::JumpTable,
                (7, _) => Place::Constants,
                _ => Place::Unknown,
            };
            let ffi::MemoryFacts { loads, stores, is_volatile, is_atomic, address_space, .. } =
                facts;
            let bytes = (facts.bytes > 0).then_some(facts.bytes);
            Memory { place, loads, stores, is_volatile, is_atomic, address_space, bytes }
        };
        (0..self.facts().memory_operand_count).map(memory).collect()
    }
}
