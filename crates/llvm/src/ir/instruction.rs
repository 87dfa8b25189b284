//! What holds for a value that is an instruction.

use super::{AtomicOperation, Block, Opcode, Ordering, Type, Value, present};
use crate::ffi::{self, Handle, Sink, Text};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMMetadataRef, LLVMValueRef};
use std::cell::RefCell;

#[repr(C)]
struct RawLocation {
    working_directory: Text,
    directory: Text,
    file: Text,
    function: Text,
    line: u32,
    column: u32,
}

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_instruction_diagnose(at: LLVMValueRef, message: Text, is_error: bool);
    pub(super) fn ml_instruction_location_or_default(instruction: LLVMValueRef) -> LLVMMetadataRef;
    fn ml_locations(innermost: LLVMMetadataRef, sink: Handle, add: Sink<RawLocation>);
    fn ml_instruction_detach(instruction: LLVMValueRef);
    fn ml_instruction_free(instruction: LLVMValueRef);
    fn ml_block_split(at: LLVMValueRef) -> LLVMBasicBlockRef;
}

/// A place in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location<'a> {
    /// Where the compiler ran.
    pub working_directory: &'a str,
    /// What `file` is relative to.
    pub directory: &'a str,
    /// As the compiler was given it, or found it.
    pub file: &'a str,
    /// As the source spells it.
    pub function: &'a str,
    /// From 1. Zero stands for no line.
    pub line: u32,
    /// From 1. Zero stands for no column.
    pub column: u32,
}

impl Location<'_> {
    /// A location of LLVM's, and those that it was inlined at.
    ///
    /// # Safety
    /// It must be null, or a location whose context outlives the result.
    pub(crate) unsafe fn chain(innermost: LLVMMetadataRef) -> Vec<Self> {
        // SAFETY: the caller vouches for the location, and so for its texts.
        unsafe {
            let location = |raw: RawLocation| Self {
                working_directory: raw.working_directory.as_str(),
                directory: raw.directory.as_str(),
                file: raw.file.as_str(),
                function: raw.function.as_str(),
                line: raw.line,
                column: raw.column,
            };
            let all = ffi::collect(|sink, add| ml_locations(innermost, sink, add));
            all.into_iter().map(location).collect()
        }
    }
}

thread_local! {
    static ERASED: RefCell<Vec<LLVMValueRef>> = const { RefCell::new(Vec::new()) };
}

/// For when no handle exists.
pub(crate) fn free_erased() {
    for instruction in ERASED.take() {
        // SAFETY: it is in no block, has neither users nor operands, and was listed once.
        unsafe { ml_instruction_free(instruction) }
    }
}

/// For when LLVM may still point to them. Freeing them after a later pass could be too late for their
/// context.
pub(crate) fn leak_erased() {
    ERASED.take();
}

impl<'a> Value<'a> {
    /// `None` for what is no instruction, or has been erased.
    pub fn block(self) -> Option<Block<'a>> {
        // SAFETY: the value is alive, and only an instruction is asked for its block.
        unsafe { Block::new(c::LLVMGetInstructionParent(present(c::LLVMIsAInstruction(self.0))?)) }
    }

    /// The value, which must be an instruction in a block.
    pub(crate) fn placed(self) -> LLVMValueRef {
        assert!(self.block().is_some(), "not an instruction in a block");
        self.0
    }

    fn is_any(self, opcodes: &[Opcode]) -> bool {
        self.block().is_some() && self.opcode().is_some_and(|opcode| opcodes.contains(&opcode))
    }

    fn is_access(self) -> bool {
        use Opcode::*;
        self.is_any(&[LLVMLoad, LLVMStore, LLVMAtomicRMW, LLVMAtomicCmpXchg])
    }

    /// A call, an invoke, or inline assembly that may jump.
    pub fn is_call(self) -> bool {
        self.is_any(&[Opcode::LLVMCall, Opcode::LLVMInvoke, Opcode::LLVMCallBr])
    }

    /// The instruction behind it in its block.
    pub fn next(self) -> Option<Self> {
        // SAFETY: it is an instruction in a block.
        self.block().and_then(|_| unsafe { Self::new(c::LLVMGetNextInstruction(self.0)) })
    }

    /// The instruction before it in its block.
    pub fn previous(self) -> Option<Self> {
        // SAFETY: it is an instruction in a block.
        self.block().and_then(|_| unsafe { Self::new(c::LLVMGetPreviousInstruction(self.0)) })
    }

    /// Its own place, then that of each call through which it was inlined. One that has no place
    /// gets line zero of its function.
    pub fn locations(self) -> Vec<Location<'a>> {
        // SAFETY: it is an instruction, and metadata lasts as long as its context.
        unsafe { Location::chain(ml_instruction_location_or_default(self.placed())) }
    }

    /// Reports a compile error at its source line. The pass goes on.
    pub fn error(self, message: &str) {
        // SAFETY: it is in a function, and LLVM is done with the text when it returns.
        unsafe { ml_instruction_diagnose(self.placed(), message.into(), true) }
    }

    /// Reports a warning at its source line.
    pub fn warn(self, message: &str) {
        // SAFETY: it is in a function, and LLVM is done with the text when it returns.
        unsafe { ml_instruction_diagnose(self.placed(), message.into(), false) }
    }

    /// Such as `tbaa`.
    pub fn remove_metadata(self, name: &str) {
        // SAFETY: it is an instruction, LLVM only reads the name, and null removes the node.
        unsafe {
            let (context, length) = (self.type_of().context(), name.len() as u32);
            let kind = c::LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), length);
            c::LLVMSetMetadata(self.placed(), kind, std::ptr::null_mut());
        }
    }

    /// Replaces one of its [operands](Self::operands) by a value of the same type.
    pub fn set_operand(self, index: usize, value: Self) {
        assert!(self.operands()[index].type_of() == value.type_of(), "not of the operand's type");
        // SAFETY: it is an instruction with that operand, and the type stays.
        unsafe { c::LLVMSetOperand(self.placed(), index as u32, value.0) }
    }

    /// Any users get poison.
    pub fn erase(self) {
        // SAFETY: it is an instruction in a block, and its memory stays.
        unsafe { ml_instruction_detach(self.placed()) }
        ERASED.with_borrow_mut(|erased| erased.push(self.0));
    }

    /// Moves it and all behind it to a new block, to which the old one then jumps.
    pub fn split_block(self) -> Block<'a> {
        assert!(self.block().and_then(Block::terminator).is_some(), "the block is unfinished");
        assert!(!self.is_any(&[Opcode::LLVMPHI, Opcode::LLVMLandingPad]), "it must stay first");
        // SAFETY: the block is complete, and may be split here.
        unsafe { Block::new(ml_block_split(self.placed())) }.expect("LLVM gave no block")
    }

    /// Of a load, a store or an atomic operation.
    pub fn is_volatile(self) -> bool {
        // SAFETY: only an access is asked.
        self.is_access() && unsafe { c::LLVMGetVolatile(self.0) != 0 }
    }

    /// Whether it is an atomic load, store or operation.
    pub fn is_atomic(self) -> bool {
        // SAFETY: only a load or a store is asked for its ordering.
        self.is_any(&[Opcode::LLVMAtomicRMW, Opcode::LLVMAtomicCmpXchg])
            || self.is_access()
                && unsafe { c::LLVMGetOrdering(self.0) } != Ordering::LLVMAtomicOrderingNotAtomic
    }

    /// Of a load, a store or an atomic operation.
    pub fn set_volatile(self, is_volatile: bool) {
        assert!(self.is_access(), "not an access");
        // SAFETY: it is an access.
        unsafe { c::LLVMSetVolatile(self.0, is_volatile.into()) }
    }

    /// Of an access or a local variable, in bytes.
    pub fn alignment(self) -> Option<u32> {
        let has_one = self.is_access() || self.is_any(&[Opcode::LLVMAlloca]);
        // SAFETY: only what has an alignment is asked.
        has_one.then(|| unsafe { c::LLVMGetAlignment(self.0) })
    }

    /// What an `atomicrmw` does.
    pub fn atomic_operation(self) -> Option<AtomicOperation> {
        // SAFETY: only an atomic read-modify-write is asked.
        self.is_any(&[Opcode::LLVMAtomicRMW]).then(|| unsafe { c::LLVMGetAtomicRMWBinOp(self.0) })
    }

    /// What a local variable holds.
    pub fn allocated_type(self) -> Option<Type<'a>> {
        // SAFETY: only a local variable is asked, and types last as long as their context.
        self.is_any(&[Opcode::LLVMAlloca])
            .then(|| unsafe { Type::of(c::LLVMGetAllocatedType(self.0)) })
    }

    /// Of a phi.
    pub fn incoming(self) -> Vec<(Self, Block<'a>)> {
        let operands = self.operands().into_iter().filter(|_| self.is_any(&[Opcode::LLVMPHI]));
        // SAFETY: a phi has a block for each operand.
        let block = |index| unsafe { Block::new(c::LLVMGetIncomingBlock(self.0, index)) };
        operands.zip(0..).filter_map(|(value, index)| Some((value, block(index)?))).collect()
    }

    /// Gives a phi its value for one more edge.
    pub fn add_incoming(self, mut value: Self, mut from: Block<'a>) {
        assert!(self.is_any(&[Opcode::LLVMPHI]) && value.type_of() == self.type_of());
        // SAFETY: it is a phi of the value's type, and LLVM reads one item from each pointer.
        unsafe { c::LLVMAddIncoming(self.0, &mut value.0, &mut from.0, 1) }
    }

    /// Of any call.
    pub fn callee(self) -> Option<Self> {
        // SAFETY: only a call is asked.
        self.is_call().then(|| unsafe { Self::of(c::LLVMGetCalledValue(self.0)) })
    }

    /// Of any call.
    pub fn arguments(self) -> Vec<Self> {
        let mut operands = self.operands();
        // SAFETY: only a call is asked.
        let count = if self.is_call() { unsafe { c::LLVMGetNumArgOperands(self.0) } } else { 0 };
        operands.truncate(count as usize);
        operands
    }
}
