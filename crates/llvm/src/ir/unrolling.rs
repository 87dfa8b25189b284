//! Unrolling in part, as far as the caller finds best for each loop.

use super::{Block, Module, Value, instruction};
use crate::ffi::Handle;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};
use std::ffi::c_void;

/// A loop with no other inside it, and whose source does not forbid unrolling.
#[repr(C)]
pub struct InnerLoop {
    blocks: *const LLVMBasicBlockRef,
    block_count: usize,
    /// How many loops it is part of, itself included.
    pub depth: u32,
    own: Handle,
    evolution: Handle,
}

/// What is known about how often a loop's body runs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rounds {
    /// A bound, or zero.
    pub most: u32,
    /// The count is a multiple of this.
    pub divisor: u32,
    /// The loop has one exit, at its end, and the count can be worked out before it starts.
    pub are_counted: bool,
}

/// How to unroll a loop. The default leaves it as it is.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Unrolling {
    /// How many times the body is to stand in the loop.
    pub copies: u32,
    /// Another loop does the rounds that are left over. Otherwise each copy keeps its exits.
    pub has_remainder_loop: bool,
}

type Chooser<'a> = &'a mut dyn FnMut(&InnerLoop) -> Unrolling;

unsafe extern "C" {
    fn ml_loop_rounds(offer: &InnerLoop) -> Rounds;
    fn ml_loop_stride(offer: &InnerLoop, access: LLVMValueRef) -> i64;
    fn ml_loop_distance(offer: &InnerLoop, a: LLVMValueRef, b: LLVMValueRef, to: &mut i64) -> bool;
    fn ml_function_unroll_partly(
        function: LLVMValueRef,
        chooser: *mut c_void,
        choose: extern "C" fn(*mut c_void, &InnerLoop) -> Unrolling,
    );
}

impl InnerLoop {
    /// Those of all its blocks.
    pub fn instructions(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: a loop has at least one block, and none changes while it is on offer.
        let blocks = unsafe { std::slice::from_raw_parts(self.blocks, self.block_count) };
        // SAFETY: as above.
        let blocks = blocks.iter().filter_map(|&block| unsafe { Block::new(block) });
        blocks.flat_map(Block::instructions)
    }

    /// How often its body runs.
    pub fn rounds(&self) -> Rounds {
        // SAFETY: the loop is on offer.
        unsafe { ml_loop_rounds(self) }
    }

    /// What the address of a load or a store gains in each round, if that is fixed and not zero.
    pub fn stride<'a>(&'a self, access: Value<'a>) -> Option<i64> {
        // SAFETY: the loop is on offer, and C++ tests what the value is.
        Some(unsafe { ml_loop_stride(self, access.0) }).filter(|&stride| stride != 0)
    }

    /// The address of one load or store less that of another, if that is always the same.
    pub fn distance<'a>(&'a self, one: Value<'a>, other: Value<'a>) -> Option<i64> {
        let mut distance = 0;
        // SAFETY: the loop is on offer, and C++ tests what the values are.
        unsafe { ml_loop_distance(self, one.0, other.0, &mut distance) }.then_some(distance)
    }
}

impl Module {
    /// Asks `choose` about each [`InnerLoop`] of a function, always in the same order.
    pub fn unroll_partly(&mut self, function: &str, choose: Chooser) -> Result<(), String> {
        struct State<'a>(Chooser<'a>, Result<(), String>);

        extern "C" fn ask(state: *mut c_void, offer: &InnerLoop) -> Unrolling {
            // SAFETY: the pointer is the one below, and nothing else uses the state meanwhile.
            let State(choose, outcome) = unsafe { &mut *state.cast::<State>() };
            let choice = crate::plugin::without_unwinding(|| Ok(choose(offer)));
            choice.map_err(|message| *outcome = Err(message)).unwrap_or_default()
        }

        instruction::free_erased();
        let mut state = State(choose, Ok(()));
        if let Some(function) = self.function(function).filter(|it| !it.is_declaration()) {
            // SAFETY: the function has a body, and no handle outlives the loop that it came from.
            unsafe { ml_function_unroll_partly(function.0.0, (&raw mut state).cast(), ask) };
        }
        state.1
    }
}
