//! The declarations of `cpp/`, field for field.

use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use std::ffi::c_void;

/// A pointer to an object of LLVM's that Rust never looks into.
pub type Handle = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    pub data: *const u8,
    pub length: usize,
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { data: text.as_ptr(), length: text.len() }
    }
}

impl Text {
    /// Text that is not UTF-8 reads as empty.
    ///
    /// # Safety
    /// The bytes must stay as they are for `'a`.
    pub unsafe fn as_str<'a>(self) -> &'a str {
        if self.data.is_null() {
            return "";
        }
        // SAFETY: the caller vouches for the bytes, and the pointer is not null.
        str::from_utf8(unsafe { std::slice::from_raw_parts(self.data, self.length) }).unwrap_or("")
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ModuleContext {
    pub module: LLVMModuleRef,
    pub builder: Handle,
    pub analyses: Handle,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MachineContext {
    pub function: Handle,
    pub pass: Handle,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FunctionFacts {
    pub ir: LLVMValueRef,
    pub number: u32,
    pub opcode_count: u32,
    pub register_count: u32,
    pub is_outlined: bool,
    pub is_optimised: bool,
    pub callers_know_its_registers: bool,
    pub frame_bytes: u64,
}

#[repr(C)]
pub struct PipelineFacts {
    pub optimises: bool,
    /// No option such as `-stop-after` has cut it short.
    pub is_whole: bool,
}

/// What kind of instruction one is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct InstructionFacts {
    pub(crate) opcode: u32,
    pub(crate) operand_count: u32,
    pub(crate) memory_operand_count: u32,
    /// It emits no code: a label, or debug or unwind information.
    pub is_meta: bool,
    /// It calls, directly or not.
    pub is_call: bool,
    /// It is among the branches and returns that end a block.
    pub is_terminator: bool,
    /// Control never goes on to the next instruction.
    pub is_barrier: bool,
    /// It jumps to an address in a register or in memory.
    pub is_indirect_branch: bool,
    /// See [`Instruction::assembly`](crate::machine::Instruction::assembly).
    pub is_inline_assembly: bool,
    /// It may load or store. A call does not count as such.
    pub touches_memory: bool,
    /// It is part of the prologue.
    pub sets_up_frame: bool,
    /// It is part of an epilogue.
    pub destroys_frame: bool,
    /// A tail call is both a call and a return.
    pub is_return: bool,
    /// It picks a value by the block that control came from.
    pub is_phi: bool,
    /// It is LLVM's `COPY`, which becomes a move or nothing.
    pub is_copy: bool,
    /// It may read memory.
    pub may_load: bool,
    /// It may write memory.
    pub may_store: bool,
    /// It has an effect that neither its operands nor its memory describe.
    pub has_side_effects: bool,
}

pub const REGISTER: u8 = 1;
pub const NUMBER: u8 = 2;
pub const BLOCK: u8 = 3;
pub const GLOBAL: u8 = 4;
pub const NAME: u8 = 5;
pub const CLOBBERS: u8 = 6;
pub const LABEL: u8 = 7;
pub const SLOT: u8 = 8;

#[repr(C)]
pub struct OperandFacts {
    pub kind: u8,
    pub is_definition: bool,
    pub is_implicit: bool,
    pub is_undefined: bool,
    pub target_flags: u32,
    pub number: i64,
    pub pointer: Handle,
    pub name: Text,
}

#[repr(C)]
pub struct MemoryFacts {
    pub place: u8,
    pub loads: bool,
    pub stores: bool,
    pub is_volatile: bool,
    pub is_atomic: bool,
    pub pointer: LLVMValueRef,
    pub offset: i64,
    pub address_space: u32,
    pub bytes: u64,
}

pub type Sink<Item> = extern "C" fn(&mut Vec<Item>, Item);

/// Gathers what a function of `cpp/` passes to its sink.
pub fn collect<Item>(call: impl FnOnce(Handle, Sink<Item>)) -> Vec<Item> {
    extern "C" fn add<Item>(items: &mut Vec<Item>, item: Item) {
        items.push(item);
    }
    let mut items = Vec::new();
    call((&raw mut items).cast(), add);
    items
}

/// What a function of `cpp/` has complained of, if anything.
pub fn outcome(call: impl FnOnce(Handle, Sink<u8>)) -> Result<(), String> {
    let complaint = collect(call);
    if complaint.is_empty() { Ok(()) } else { Err(String::from_utf8_lossy(&complaint).into()) }
}

pub type RunMachine = extern "C" fn(*const c_void, &MachineContext);
pub type RunModule = extern "C" fn(*const c_void, &ModuleContext);

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    pub fn ml_on_code_generation(callback: extern "C" fn(Handle, Handle, Handle));
    pub fn ml_insert_machine_pass(
        config: Handle,
        anchor: Text,
        name: Text,
        changes_blocks: bool,
        pass: *const c_void,
        run: RunMachine,
    ) -> Handle;
    pub fn ml_expect_machine_pass(passes: Handle, pass: Handle, complaint: Text);
    pub fn ml_pipeline_facts(config: Handle) -> PipelineFacts;
    pub fn ml_stop() -> !;
    pub fn ml_insert_first_module_pass(builder: Handle, pass: *const c_void, run: RunModule);
    pub fn ml_insert_last_module_pass(
        target: Handle,
        passes: Handle,
        pass: *const c_void,
        run: RunModule,
    );

    pub fn ml_module_diagnose(module: LLVMModuleRef, message: Text, is_error: bool);
    pub fn ml_module_debug_flags(module: LLVMModuleRef) -> Text;
    pub fn ml_module_keep_only_line_tables(module: LLVMModuleRef);
    pub fn ml_value_constant_offset(
        within: LLVMValueRef,
        value: LLVMValueRef,
        bytes: &mut i64,
    ) -> LLVMValueRef;
    pub fn ml_global_source_type(global: LLVMValueRef) -> Handle;
    pub fn ml_source_type_tag(of: Handle) -> u32;
    pub fn ml_source_type_base(of: Handle) -> Handle;
    pub fn ml_global_has_final_definition(global: LLVMValueRef) -> bool;

    pub fn ml_function_facts(function: Handle) -> FunctionFacts;
    pub fn ml_function_diagnose(function: Handle, at: Handle, message: Text, is_error: bool);
    pub fn ml_function_has_exact_flow(function: Handle) -> bool;
    pub fn ml_function_stop_verifying(function: Handle);
    pub fn ml_function_architecture(function: Handle) -> Text;
    pub fn ml_opcode_name(function: Handle, opcode: u32) -> Text;
    pub fn ml_register_name(function: Handle, register: u32) -> Text;
    pub fn ml_registers_overlap(function: Handle, a: u32, b: u32) -> bool;
    pub fn ml_register_is_reserved(function: Handle, register: u32) -> bool;
    pub fn ml_target_flag(function: Handle, name: Text, flag: &mut u32) -> bool;
    pub fn ml_symbol_name(function: Handle, global: LLVMValueRef) -> Text;
    pub fn ml_function_blocks(function: Handle, sink: Handle, add: Sink<Handle>);
    pub fn ml_function_table_targets(function: Handle, sink: Handle, add: Sink<Handle>);
    pub fn ml_block_successors(block: Handle, sink: Handle, add: Sink<Handle>);
    pub fn ml_block_instructions(block: Handle, sink: Handle, add: Sink<Handle>);
    pub fn ml_block_live(block: Handle, at_end: bool, sink: Handle, add: Sink<u32>);
    pub fn ml_block_liveness(block: Handle, sink: Handle, add: Sink<u32>);
    pub fn ml_instruction_is_inside_bundle(instruction: Handle) -> bool;
    pub fn ml_block_is_entered_indirectly(block: Handle) -> bool;
    pub fn ml_function_frequencies(function: Handle, pass: Handle, sink: Handle, add: Sink<f64>);
    pub fn ml_block_add_behind(block: Handle) -> Handle;
    pub fn ml_instruction_facts(instruction: Handle) -> InstructionFacts;
    pub fn ml_instruction_block(instruction: Handle) -> Handle;
    pub fn ml_instruction_next(instruction: Handle) -> Handle;
    pub fn ml_instruction_bytes(function: Handle, instruction: Handle) -> u32;
    pub fn ml_instruction_operand(instruction: Handle, index: u32) -> OperandFacts;
    pub fn ml_mask_clobbers(mask: Handle, register: u32) -> bool;
    pub fn ml_instruction_memory(function: Handle, instruction: Handle, index: u32) -> MemoryFacts;
    pub fn ml_instruction_insert(
        block: Handle,
        before: Handle,
        opcode: u32,
        like: Handle,
    ) -> Handle;
    pub fn ml_instruction_remove(instruction: Handle);
    pub fn ml_operand_add(function: Handle, instruction: Handle, facts: &OperandFacts);
    pub fn ml_operand_copy(function: Handle, to: Handle, from: Handle, index: u32);
    pub fn ml_operand_retarget(
        function: Handle,
        instruction: Handle,
        index: u32,
        facts: &OperandFacts,
    );
    pub fn ml_operand_remove(instruction: Handle, index: u32);
    pub fn ml_operand_set_register(instruction: Handle, index: u32, register: u32);
    pub fn ml_operand_set_number(instruction: Handle, index: u32, number: i64);
    pub fn ml_instruction_set_opcode(function: Handle, instruction: Handle, opcode: u32);
    pub fn ml_instruction_add_memory(function: Handle, to: Handle, from: Handle);
    pub fn ml_instruction_previous(instruction: Handle) -> Handle;
    pub fn ml_instruction_print(instruction: Handle, sink: Handle, add: Sink<u8>);
    pub fn ml_block_predecessors(block: Handle, sink: Handle, add: Sink<Handle>);
    pub fn ml_block_add_live_in(block: Handle, register: u32);
    pub fn ml_class_named(function: Handle, name: Text) -> Handle;
    pub fn ml_class_name(function: Handle, class: Handle) -> Text;
    pub fn ml_class_members(function: Handle, class: Handle, sink: Handle, add: Sink<u32>);
    pub fn ml_class_contains(class: Handle, register: u32) -> bool;
    pub fn ml_class_includes(whole: Handle, part: Handle) -> bool;
    pub fn ml_class_is_allocatable(class: Handle) -> bool;
    pub fn ml_virtual_count(function: Handle) -> u32;
    pub fn ml_virtual_new(function: Handle, class: Handle) -> u32;
    pub fn ml_virtual_class(function: Handle, register: u32) -> Handle;
    pub fn ml_virtual_constrain(function: Handle, register: u32, class: Handle) -> bool;
    pub fn ml_virtual_definition(function: Handle, register: u32) -> Handle;
    pub fn ml_register_readers(function: Handle, register: u32, sink: Handle, add: Sink<Handle>);
    pub fn ml_register_forget_last_uses(function: Handle, register: u32);
    pub fn ml_virtual_replace(function: Handle, from: u32, to: u32);
    pub fn ml_virtual_forget_in_debug_information(function: Handle, register: u32);
}
