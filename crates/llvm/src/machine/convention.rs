//! For a function that departs from the calling convention.

use super::{Block, Function, Register};
use crate::ffi::Handle;

unsafe extern "C" {
    fn ml_function_stop_preserving(function: Handle, register: u32);
    fn ml_block_is_landing_pad(block: Handle) -> bool;
}

impl Function {
    /// Its prologue and epilogue then leave a callee-saved register alone, even if it changes.
    pub fn stop_preserving(&self, register: Register) {
        assert!(self.position.precedes_allocation(), "registers are already allocated");
        // SAFETY: the function is alive, and the register is in range.
        unsafe { ml_function_stop_preserving(self.raw(), self.checked(register)) }
    }
}

impl Block<'_> {
    /// Whether an exception enters it.
    pub fn is_landing_pad(self) -> bool {
        // SAFETY: the block is alive.
        unsafe { ml_block_is_landing_pad(self.1) }
    }
}
