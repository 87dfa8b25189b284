//! Basic blocks. None is removed while a handle can exist.

use super::{Function, Value, present};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};
use std::iter::successors;
use std::marker::PhantomData;

unsafe extern "C" {
    fn ml_block_first_place(block: LLVMBasicBlockRef) -> LLVMValueRef;
}

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block<'a>(pub(crate) LLVMBasicBlockRef, PhantomData<&'a ()>);

impl<'a> Block<'a> {
    /// # Safety
    /// The block must be null, or stay in its function for `'a`.
    pub(crate) unsafe fn new(block: LLVMBasicBlockRef) -> Option<Self> {
        present(block).map(|block| Self(block, PhantomData))
    }

    /// The function that it is in.
    pub fn function(self) -> Function<'a> {
        // SAFETY: the block is in a function.
        unsafe { Function::new(c::LLVMGetBasicBlockParent(self.0)) }
    }

    /// Collect them before adding or erasing any.
    pub fn instructions(self) -> impl Iterator<Item = Value<'a>> {
        // SAFETY: the block is alive.
        let first = unsafe { Value::new(c::LLVMGetFirstInstruction(self.0)) };
        successors(first, |instruction| instruction.next())
    }

    /// The first instruction that another may go before: behind any phis and landing pad.
    pub fn first_place(self) -> Option<Value<'a>> {
        // SAFETY: the block is alive.
        unsafe { Value::new(ml_block_first_place(self.0)) }
    }

    /// Its last instruction, unless it is unfinished.
    pub fn terminator(self) -> Option<Value<'a>> {
        // SAFETY: the block is alive.
        unsafe { Value::new(c::LLVMGetBasicBlockTerminator(self.0)) }
    }

    /// The blocks that it may jump to, one for each edge.
    pub fn successors(self) -> Vec<Self> {
        let Some(last) = self.terminator() else { return Vec::new() };
        // SAFETY: a terminator is asked only for the successors that it has.
        unsafe {
            let successor = |index| Self::new(c::LLVMGetSuccessor(last.0, index));
            (0..c::LLVMGetNumSuccessors(last.0)).filter_map(successor).collect()
        }
    }

    /// One for each edge.
    pub fn predecessors(self) -> Vec<Self> {
        // SAFETY: a block is also a value, whose users are terminators and its address.
        let users = unsafe { Value::of(c::LLVMBasicBlockAsValue(self.0)) }.users();
        users.filter_map(Value::block).collect()
    }
}
