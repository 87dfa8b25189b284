//! Loops, and the inlining and unrolling of chosen calls and loops, whatever they cost.

use super::{Block, Function, Kind, Linkage, Module, Value, instruction};
use crate::ffi::{self, Handle, Sink};
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};
use std::collections::HashSet;

#[repr(C)]
struct LoopFacts {
    preheader: LLVMBasicBlockRef,
    block_count: u32,
    most_rounds: u32,
    has_own_exits: bool,
}

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_function_loops(
        function: LLVMValueRef,
        loops: Handle,
        add_loop: Sink<LoopFacts>,
        blocks: Handle,
        add_block: Sink<LLVMBasicBlockRef>,
    );
    fn ml_function_unroll(function: LLVMValueRef, chosen: *const usize, count: usize) -> bool;
    fn ml_function_can_be_inlined(function: LLVMValueRef) -> bool;
    fn ml_call_inline(call: LLVMValueRef, callee: LLVMValueRef) -> bool;
}

/// A natural loop, from [`Function::loops`].
pub struct Loop<'a> {
    /// With those of the loops inside it. The header comes first.
    pub blocks: Vec<Block<'a>>,
    /// The only way in, if that leads nowhere else.
    pub preheader: Option<Block<'a>>,
    /// Whether the blocks that follow it are entered from it alone.
    pub has_own_exits: bool,
    /// A bound on how often the header runs.
    pub most_rounds: Option<u32>,
}

impl<'a> Function<'a> {
    /// Each comes before the loops inside it.
    pub fn loops(self) -> Vec<Loop<'a>> {
        assert!(!self.is_declaration(), "it has no body");
        let mut blocks = Vec::new();
        let loops = ffi::collect(|loops, add_loop| {
            // SAFETY: this is a live function with a body.
            blocks = ffi::collect(|blocks, add_block| unsafe {
                ml_function_loops(self.0.0, loops, add_loop, blocks, add_block)
            });
        });
        // SAFETY: each is null or a block of this function.
        let block = |raw| unsafe { Block::new(raw) };
        let mut blocks = blocks.into_iter().filter_map(block);
        let complete = |facts: LoopFacts| Loop {
            blocks: blocks.by_ref().take(facts.block_count as usize).collect(),
            preheader: block(facts.preheader),
            has_own_exits: facts.has_own_exits,
            most_rounds: (facts.most_rounds != 0).then_some(facts.most_rounds),
        };
        loops.into_iter().map(complete).collect()
    }

    /// Whether it has a final body that can stand in another function.
    pub fn can_be_inlined(self) -> bool {
        // SAFETY: this is a live function.
        unsafe { ml_function_can_be_inlined(self.0.0) }
    }
}

impl<'a> Value<'a> {
    /// Of a call, by the function's own name or by an alias, with the signature that it has.
    pub fn final_callee(self) -> Option<Function<'a>> {
        let mut callee = self.callee()?.as_symbol()?;
        loop {
            match callee.value().kind() {
                Kind::Function(function) => {
                    // SAFETY: only a call has a callee.
                    let used = unsafe { llvm_sys::core::LLVMGetCalledFunctionType(self.0) };
                    return (used == function.signature().0).then_some(function);
                }
                // SAFETY: the symbol is alive.
                _ if unsafe { llvm_sys::core::LLVMIsAGlobalAlias(callee.0.0).is_null() } => {
                    return None;
                }
                _ if callee.linkage() == Linkage::Weak => return None,
                _ => callee = callee.value().operands().first()?.as_symbol()?,
            }
        }
    }
}

impl Module {
    /// Inlines the calls at these positions among a function's instructions. Returns whether it
    /// inlined any.
    pub fn inline_calls_at(&mut self, function: &str, positions: &HashSet<usize>) -> bool {
        instruction::free_erased();
        let instructions = self.function(function).into_iter().flat_map(Function::instructions);
        let calls = instructions.enumerate().filter(|(position, _)| positions.contains(position));
        let with_callee = |(_, call): (_, Value)| {
            Some((call.0, call.final_callee().filter(|callee| callee.can_be_inlined())?.0.0))
        };
        let calls: Vec<_> = calls.filter_map(with_callee).collect();
        // SAFETY: no handle exists, inlining a call frees no other, and each callee has a body and
        // the call's signature. Going backwards moves the fewest instructions.
        let inline = |&(call, callee)| unsafe { ml_call_inline(call, callee) };
        calls.iter().rev().map(inline).fold(false, |any, each| any | each)
    }

    /// Unrolls completely the loops at these positions among [`Function::loops`], of which none may
    /// lie in another. They need the passes `loop-simplify` and `lcssa`. Returns whether any went.
    pub fn unroll_loops_at(&mut self, function: &str, positions: &[usize]) -> bool {
        instruction::free_erased();
        let Some(function) = self.function(function) else { return false };
        let (loops, mut seen) = (function.loops(), HashSet::new());
        let mut blocks = positions.iter().flat_map(|&position| &loops[position].blocks);
        assert!(blocks.all(|block| seen.insert(block)), "the loops overlap");
        // SAFETY: no handle is used again, the positions are in range, and the loops are apart.
        unsafe { ml_function_unroll(function.0.0, positions.as_ptr(), positions.len()) }
    }
}
