//! Where instructions come from, which blocks lead to which, and what nothing needs.

use super::{Block, Function, Instruction};
use crate::ffi::{self, Handle, Sink};
use crate::ir;

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_instruction_location(instruction: Handle) -> Handle;
    fn ml_instruction_is_dead(instruction: Handle) -> bool;
    fn ml_instruction_set_up_frame(instruction: Handle);
    fn ml_instruction_repeat(instruction: Handle, before: Handle) -> Handle;
    fn ml_function_dominators(function: Handle, sink: Handle, add: Sink<Handle>);
}

/// Equal for instructions that were made from IR with the very same location, or with none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Provenance(Handle);

impl Function {
    /// For each of [`Self::blocks`], the last block that every way to it passes.
    pub fn immediate_dominators(&self) -> Vec<Option<Block<'_>>> {
        // SAFETY: the function is alive.
        let all =
            ffi::collect(|sink, add| unsafe { ml_function_dominators(self.raw(), sink, add) });
        all.into_iter().map(|block| (!block.is_null()).then_some(Block(self, block))).collect()
    }
}

impl<'a> Instruction<'a> {
    /// Its place in the source, then that of each call through which it was inlined. Empty if it has
    /// none, as without `-g`.
    pub fn locations(self) -> Vec<ir::Location<'a>> {
        // SAFETY: the instruction is alive, and metadata lasts as long as its context.
        unsafe { ir::Location::chain(ml_instruction_location(self.1).cast()) }
    }

    /// See [`ir::Value::share_own_location_with`].
    pub fn provenance(self) -> Provenance {
        // SAFETY: the instruction is alive.
        Provenance(unsafe { ml_instruction_location(self.1) })
    }

    /// Whether it has no effect, and nothing reads its results. Only in SSA form.
    pub fn is_dead(self) -> bool {
        // SAFETY: the instruction is in a block.
        self.block().is_some() && unsafe { ml_instruction_is_dead(self.1) }
    }

    /// Puts a copy before another instruction, with that one's source line.
    pub fn repeat_before(self, other: Self) -> Self {
        assert!(other.block().is_some(), "the place has been removed");
        assert!(!self.is_edited() || self.block().is_some() && self.check_operands().is_ok());
        // SAFETY: both are alive, and the other is in a block.
        Self(self.0, unsafe { ml_instruction_repeat(self.1, self.0.changing(other.1)) })
    }

    /// Debuggers then stop behind it when they stop at the function.
    pub fn count_as_prologue(self) {
        // SAFETY: the instruction is alive.
        unsafe { ml_instruction_set_up_frame(self.1) }
    }
}
