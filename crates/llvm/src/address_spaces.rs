//! Moves accesses to other address spaces, and edits what machine instructions remember of them.
//!
//! Unlike metadata, the address space of its pointer stays with an access through the optimiser,
//! and with each machine instruction that the access becomes.

use crate::ffi::Handle;
use crate::ir::{self, Module, Opcode, Shape, Value};
use crate::machine::Instruction;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMValueRef};

unsafe extern "C" {
    fn ml_access_repoint(access: LLVMValueRef, index: u32, pointer: LLVMValueRef);
    fn ml_is_copy_or_fill(value: LLVMValueRef) -> bool;
    fn ml_local_is_promotable(local: LLVMValueRef) -> bool;
    fn ml_value_trailing_zeros(module: LLVMModuleRef, value: LLVMValueRef) -> u32;
    fn ml_function_set_pure(function: LLVMValueRef);
    fn ml_memory_clear_volatile(function: Handle, instruction: Handle, index: u32);
    fn ml_memory_add_unknown(function: Handle, instruction: Handle, address_space: u32);
    fn ml_instruction_forbid_merging(instruction: Handle);
    fn ml_instruction_ir_block(instruction: Handle) -> LLVMBasicBlockRef;
}

impl<'a> Value<'a> {
    /// Of a pointer, or of a vector of them.
    pub fn address_space(self) -> Option<u32> {
        let shape = self.type_of().lane_type().shape();
        if let Shape::Pointer { address_space } = shape { Some(address_space) } else { None }
    }

    /// Whether it calls LLVM's `memcpy`, `memmove` or `memset`, or an inline form of one.
    pub fn is_copy_or_fill(self) -> bool {
        // SAFETY: the value is alive.
        self.block().is_some() && unsafe { ml_is_copy_or_fill(self.0) }
    }

    /// Which operands a load, a store, an atomic operation, a copy or a fill accesses memory through.
    pub fn address_operands(self) -> &'static [usize] {
        match self.opcode() {
            Some(Opcode::LLVMLoad | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => &[0],
            Some(Opcode::LLVMStore) => &[1],
            Some(Opcode::LLVMCall) if self.is_copy_or_fill() => {
                if self.operands()[1].type_of().is_pointer() { &[0, 1] } else { &[0] }
            }
            _ => &[],
        }
    }

    /// Replaces one of the [`Self::address_operands`] by a pointer of any address space.
    pub fn repoint(self, index: usize, pointer: Self) {
        assert!(self.address_operands().contains(&index) && pointer.type_of().is_pointer());
        // SAFETY: that operand is an address, and a call gets the intrinsic that fits the new one.
        unsafe { ml_access_repoint(self.placed(), index as u32, pointer.0) }
    }

    /// Whether it is a local variable that the optimiser will keep in registers alone.
    pub fn is_promotable(self) -> bool {
        // SAFETY: only a local variable is asked.
        self.allocated_type().is_some() && unsafe { ml_local_is_promotable(self.0) }
    }
}

impl Module {
    /// How many of an integer's lowest bits are known to be zero.
    pub fn trailing_zeros(&self, number: Value) -> u32 {
        assert!(number.type_of().integer_bits().is_some(), "not an integer");
        // SAFETY: both are alive, and the value is an integer.
        unsafe { ml_value_trailing_zeros(self.raw(), number.0) }
    }
}

impl ir::Function<'_> {
    /// Says that its result depends on its arguments alone, and that it may be called anywhere.
    pub fn set_pure(self) {
        // SAFETY: this is a live function.
        unsafe { ml_function_set_pure(self.value().0) }
    }
}

impl<'a> Instruction<'a> {
    fn memory_index(self, index: usize) -> u32 {
        assert!(index < self.facts().memory_operand_count as usize, "no such memory operand");
        index as u32
    }

    /// Of an item of its [`Self::memory`].
    pub fn clear_volatile(self, index: usize) {
        let function = self.function().raw();
        // SAFETY: the instruction is this function's, and the index is in range.
        unsafe { ml_memory_clear_volatile(function, self.raw(), self.memory_index(index)) }
    }

    /// Says that it makes a volatile access of any size, somewhere in an address space.
    pub fn add_unknown_memory(self, address_space: u32) {
        assert!(self.facts().touches_memory, "not an access");
        // SAFETY: the instruction is this function's, and loads or stores.
        unsafe { ml_memory_add_unknown(self.function().raw(), self.raw(), address_space) }
    }

    /// Keeps it apart from an equal instruction at the end of another block.
    pub fn forbid_merging(self) {
        // SAFETY: the instruction is alive.
        unsafe { ml_instruction_forbid_merging(self.raw()) }
    }

    /// The block of the IR that its own block was made from.
    pub fn ir_block(self) -> Option<ir::Block<'a>> {
        self.block()?;
        // SAFETY: the instruction is in a block, and the IR outlives the machine function.
        unsafe { ir::Block::new(ml_instruction_ir_block(self.raw())) }
    }
}
