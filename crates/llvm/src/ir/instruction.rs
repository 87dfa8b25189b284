//! What holds for a value that is an instruction.

use super::{AtomicOperation, Block, Opcode, Ordering, Type, Value, present};
use crate::ffi::{self, Handle, Sink, Text};
use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};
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
    fn ml_instruction_locations(of: LLVMValueRef, sink: Handle, add: Sink<RawLocation>);
    fn ml_instruction_detach(instruction: LLVMValueRef);
    fn ml_instruction_free(instruction: LLVMValueRef);
    fn ml_block_split(at: LLVMValueRef) -> LLVMBasicBlockRef;
}

/// A place in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location<'a> {
    /// Where the compiler ran.
    pub working_directory: &'a str,
    pub directory: &'a str,
    pub file: &'a str,
    pub function: &'a str,
    pub line: u32,
    pub column: u32,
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

    pub fn next(self) -> Option<Self> {
        // SAFETY: it is an instruction in a block.
        self.block().and_then(|_| unsafe { Self::new(c::LLVMGetNextInstruction(self.0)) })
    }

    pub fn previous(self) -> Option<Self> {
        // SAFETY: it is an instruction in a block.
        self.block().and_then(|_| unsafe { Self::new(c::LLVMGetPreviousInstruction(self.0)) })
    }

    /// Its own place, then that of each call through which it was inlined. One that has no place
    /// gets line zero of its function.
    pub fn locations(self) -> Vec<Location<'a>> {
        // SAFETY: it is an instruction, and metadata lasts as long as its context.
        unsafe {
            let all = ffi::collect(|sink, add| ml_instruction_locations(self.placed(), sink, add));
            let location = |raw: RawLocation| Location {
                working_directory: raw.working_directory.as_str(),
                directory: raw.directory.as_str(),
                file: raw.file.as_str(),
                function: raw.function.as_str(),
                line: raw.line,
                column: raw.column,
            };
            all.into_iter().map(location).collect()
        }
    }

    /// Reports a compile error at its source line. The pass goes on.
    pub fn error(self, message: &str) {
        // SAFETY: it is in a function, and LLVM is done with the text when it returns.
        unsafe { ml_instruction_diagnose(self.placed(), message.into(), true) }
    }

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

    pub fn is_atomic(self) -> bool {
        // SAFETY: only a load or a store is asked for its ordering.
        self.is_any(&[Opcode::LLVMAtomicRMW, Opcode::LLVMAtomicCmpXchg])
            || self.is_access()
                && unsafe { c::LLVMGetOrdering(self.0) } != Ordering::LLVMAtomicOrderingNotAtomic
    }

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

    pub fn atomic_operation(self) -> Option<AtomicOperation> {
        // SAFETY: only an atomic read-modify-write is asked.
        self.is_any(&[Opcode::LLVMAtomicRMW]).then(|| unsafe { c::LLVMGetAtomicRMWBinOp(self.0) })
    }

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

    /// Gives a call an attribute without a value, such as `alwaysinline`.
    pub fn add_call_attribute(self, name: &str) {
        assert!(self.is_call(), "not a call");
        let attribute = self.type_of().attribute(name);
        // SAFETY: it is a call, and the attribute is of its context.
        unsafe { c::LLVMAddCallSiteAttribute(self.0, LLVMAttributeFunctionIndex, attribute) }
    }
}
