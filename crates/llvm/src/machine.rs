//! A function in the code generator: its blocks, instructions, operands and registers.
//!
//! A removed instruction keeps its memory until the function goes, and blocks are never removed, so a
//! handle stays valid while the function is borrowed. Lists such as [`Block::instructions`] are copies,
//! so a pass may edit as it walks.
//!
//! Opcodes, registers and classes go by LLVM's names, which `-mllvm -print-after-all` shows. There
//! registers and classes are in lower case; here they are as the target defines them, such as `X10`.

mod building;
mod convention;
mod editing;
mod flow;
mod forms;
mod liveness;
mod memory;
mod operands;
mod registers;

use crate::Position;
use crate::ffi::{self, FunctionFacts, Handle, MachineContext};
use crate::ir;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr::null_mut;

pub use crate::ffi::InstructionFacts;
pub use flow::Provenance;
pub use liveness::Liveness;
pub use memory::{Memory, Place};
pub use operands::{Clobbers, NewOperand, Operand, TargetFlag};
pub use registers::RegisterClass;

/// The function that a machine pass is given, and the way to its target's names.
pub struct Function {
    context: MachineContext,
    facts: FunctionFacts,
    position: Position,
    is_verified: bool,
}

/// A basic block. It may end in several branches, or in none.
#[derive(Clone, Copy)]
pub struct Block<'a>(&'a Function, Handle);

/// A machine instruction, or a pseudo-instruction that LLVM will expand or drop.
#[derive(Clone, Copy)]
pub struct Instruction<'a>(&'a Function, Handle);

/// A kind of instruction. See [`Function::opcode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(u32);

/// A physical register or, before allocation, a virtual one. See [`Function::register`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(u32);

impl Opcode {
    /// Its place among [`Function::opcodes`], for tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Register {
    /// For tables of physical registers, from 1 to the number of [`Function::registers`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Function {
    /// # Safety
    /// The function and the pass must outlive the result.
    pub(crate) unsafe fn new(
        context: MachineContext,
        position: Position,
        is_verified: bool,
    ) -> Self {
        // SAFETY: the caller vouches for the function.
        let facts = unsafe { ffi::ml_function_facts(context.function) };
        Self { context, facts, position, is_verified }
    }

    pub(crate) fn raw(&self) -> Handle {
        self.context.function
    }

    fn checked(&self, register: Register) -> u32 {
        assert!(register.0 < self.facts.register_count, "not a physical register of this target");
        register.0
    }

    /// The IR that it was made from, with the attributes that IR passes have left.
    pub fn ir(&self) -> ir::Function<'_> {
        // SAFETY: a machine function's IR outlives it.
        unsafe { ir::Function::new(self.facts.ir) }
    }

    /// Its symbol in the IR, so a C++ name is mangled.
    pub fn name(&self) -> String {
        self.ir().value().name()
    }

    /// The bytes that its prologue takes from the stack. `None` before there is one.
    pub fn frame_bytes(&self) -> Option<u64> {
        (self.position >= Position::AfterPrologue).then_some(self.facts.frame_bytes)
    }

    /// Unique within the module.
    pub fn number(&self) -> u32 {
        self.facts.number
    }

    /// Whether the code generator has made it from code that other functions shared.
    pub fn is_outlined(&self) -> bool {
        self.facts.is_outlined
    }

    /// Whether the code generator runs at a level above `-O0`.
    pub fn is_optimised(&self) -> bool {
        self.facts.is_optimised
    }

    /// Whether callers may count on it leaving alone every register that it does not yet change.
    pub fn callers_know_its_registers(&self) -> bool {
        self.facts.callers_know_its_registers
    }

    /// Such as `riscv32`.
    pub fn architecture(&self) -> &str {
        // SAFETY: the function is alive, and the name is static.
        unsafe { ffi::ml_function_architecture(self.raw()).as_str() }
    }

    /// Every opcode of the target, with its name.
    pub fn opcodes(&self) -> impl Iterator<Item = (Opcode, &str)> {
        (0..self.facts.opcode_count).map(|opcode| (Opcode(opcode), self.opcode_name(opcode)))
    }

    /// By LLVM's name for it, such as `COPY` or `ADDI`.
    pub fn opcode(&self, name: &str) -> Option<Opcode> {
        thread_local! {
            /// A target has tens of thousands of opcodes.
            static FOUND: RefCell<HashMap<(String, String), Option<Opcode>>> = RefCell::default();
        }
        let search =
            || self.opcodes().find_map(|(opcode, known)| (known == name).then_some(opcode));
        let key = (self.architecture().to_owned(), name.to_owned());
        FOUND.with_borrow_mut(|found| *found.entry(key).or_insert_with(search))
    }

    fn opcode_name(&self, opcode: u32) -> &str {
        assert!(opcode < self.facts.opcode_count, "an opcode of another target");
        // SAFETY: the opcode is in range, and its name is static.
        unsafe { ffi::ml_opcode_name(self.raw(), opcode).as_str() }
    }

    /// Every register of the target, with its name.
    pub fn registers(&self) -> impl Iterator<Item = (Register, &str)> {
        (1..self.facts.register_count).map(Register).map(|each| (each, self.register_name(each)))
    }

    /// LLVM's name for a physical register.
    pub fn register_name(&self, register: Register) -> &str {
        // SAFETY: the register is in range, and its name is static.
        unsafe { ffi::ml_register_name(self.raw(), self.checked(register)).as_str() }
    }

    /// Whether two physical registers share any bit, as x86's `EAX` and `RAX` do.
    pub fn registers_overlap(&self, a: Register, b: Register) -> bool {
        // SAFETY: both registers are in range.
        unsafe { ffi::ml_registers_overlap(self.raw(), self.checked(a), self.checked(b)) }
    }

    /// Whether the allocator leaves a physical register alone, as it does the stack pointer.
    pub fn is_reserved(&self, register: Register) -> bool {
        // SAFETY: the register is in range, and reservations are fixed before any position.
        unsafe { ffi::ml_register_is_reserved(self.raw(), self.checked(register)) }
    }

    /// What the assembler calls a global.
    pub fn symbol_name(&self, global: ir::Global) -> &str {
        // SAFETY: both are alive, and symbols last for the whole module.
        unsafe { ffi::ml_symbol_name(self.raw(), global.raw()).as_str() }
    }

    /// In the order of the code.
    pub fn blocks(&self) -> Vec<Block<'_>> {
        self.blocks_from(ffi::ml_function_blocks, self.raw())
    }

    /// Those of all its blocks, in the order of the code. Each block is listed as the walk reaches it.
    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.blocks().into_iter().flat_map(Block::instructions)
    }

    /// For each of [`Self::blocks`], an estimate of how often it runs in one call.
    pub fn block_frequencies(&self) -> Vec<f64> {
        let MachineContext { function, pass } = self.context;
        // SAFETY: the function and the pass are alive, and every pass requires this analysis.
        ffi::collect(|sink, add| unsafe { ffi::ml_function_frequencies(function, pass, sink, add) })
    }

    /// The blocks in its jump tables, once for each entry.
    pub fn jump_table_targets(&self) -> Vec<Block<'_>> {
        self.blocks_from(ffi::ml_function_table_targets, self.raw())
    }

    fn blocks_from(
        &self,
        list: unsafe extern "C" fn(Handle, Handle, ffi::Sink<Handle>),
        owner: Handle,
    ) -> Vec<Block<'_>> {
        // SAFETY: each caller pairs a live owner with the function that lists its blocks.
        let blocks = ffi::collect(|sink, add| unsafe { list(owner, sink, add) });
        blocks.into_iter().map(|block| Block(self, block)).collect()
    }

    /// Reports a compile error, at an instruction's source line if it has one.
    pub fn error(&self, at: Option<Instruction>, message: &str) {
        self.diagnose(at, message, true);
    }

    /// Reports a warning, at an instruction's source line if it has one.
    pub fn warn(&self, at: Option<Instruction>, message: &str) {
        self.diagnose(at, message, false);
    }

    fn diagnose(&self, at: Option<Instruction>, message: &str, is_error: bool) {
        let at = at.map_or(null_mut(), |instruction| instruction.1);
        // SAFETY: the handles are alive or null, and LLVM is done with the text when it returns.
        unsafe { ffi::ml_function_diagnose(self.raw(), at, message.into(), is_error) }
    }

    /// Whether its blocks and their live-in lists still describe what it does.
    fn has_exact_flow(&self) -> bool {
        // SAFETY: the function is alive.
        unsafe { ffi::ml_function_has_exact_flow(self.raw()) }
    }

    /// Tells the verifier that blocks no longer describe the control flow, which is harmless when
    /// only emission remains.
    pub fn stop_verifying(&self) {
        assert!(self.position == Position::BeforeEmission, "later passes need the control flow");
        // SAFETY: the function is alive.
        unsafe { ffi::ml_function_stop_verifying(self.raw()) }
    }
}

impl PartialEq for Block<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl Eq for Block<'_> {}

impl std::hash::Hash for Block<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.1.hash(state);
    }
}

impl<'a> Block<'a> {
    /// The blocks that may jump or fall into it.
    pub fn predecessors(self) -> Vec<Self> {
        self.0.blocks_from(ffi::ml_block_predecessors, self.1)
    }

    /// The blocks that it may jump or fall into.
    pub fn successors(self) -> Vec<Self> {
        self.0.blocks_from(ffi::ml_block_successors, self.1)
    }

    /// In their order, with those that emit no code.
    pub fn instructions(self) -> Vec<Instruction<'a>> {
        // SAFETY: the block is alive.
        let all =
            ffi::collect(|sink, add| unsafe { ffi::ml_block_instructions(self.1, sink, add) });
        all.into_iter().map(|instruction| Instruction(self.0, instruction)).collect()
    }

    /// Through its address, by an exception, or from inline assembly. Jump tables do not count.
    pub fn is_entered_indirectly(self) -> bool {
        // SAFETY: the block is alive.
        unsafe { ffi::ml_block_is_entered_indirectly(self.1) }
    }
}

impl PartialEq for Instruction<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl Eq for Instruction<'_> {}

impl std::hash::Hash for Instruction<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.1.hash(state);
    }
}

impl<'a> Instruction<'a> {
    pub(crate) fn raw(self) -> Handle {
        self.1
    }

    /// The function that it is in.
    pub fn function(self) -> &'a Function {
        self.0
    }

    /// What kind of instruction it is.
    pub fn facts(self) -> InstructionFacts {
        // SAFETY: the instruction is alive.
        unsafe { ffi::ml_instruction_facts(self.1) }
    }

    /// For comparing with one from [`Function::opcode`].
    pub fn opcode(self) -> Opcode {
        Opcode(self.facts().opcode)
    }

    /// LLVM's name for its opcode, such as `ADDI` or `MOV64rm`.
    pub fn opcode_name(self) -> &'a str {
        self.0.opcode_name(self.facts().opcode)
    }

    /// `None` once it is removed.
    pub fn block(self) -> Option<Block<'a>> {
        // SAFETY: the instruction is alive.
        let block = unsafe { ffi::ml_instruction_block(self.1) };
        (!block.is_null()).then_some(Block(self.0, block))
    }

    /// The one behind it in its block.
    pub fn next(self) -> Option<Self> {
        self.block()?;
        // SAFETY: the instruction is in a block.
        let next = unsafe { ffi::ml_instruction_next(self.1) };
        (!next.is_null()).then_some(Self(self.0, next))
    }

    /// The one before it in its block.
    pub fn previous(self) -> Option<Self> {
        self.block()?;
        // SAFETY: the instruction is in a block.
        let previous = unsafe { ffi::ml_instruction_previous(self.1) };
        (!previous.is_null()).then_some(Self(self.0, previous))
    }

    /// At most how many bytes it takes. `u32::MAX` on a target that does not say, such as x86.
    pub fn bytes(self) -> u32 {
        self.block().map_or(0, |_| {
            assert!(!self.is_edited() || self.check_operands().is_ok(), "its operands are wrong");
            // SAFETY: the instruction has its operands, and is in a block, through which the target
            // reaches its function.
            unsafe { ffi::ml_instruction_bytes(self.0.raw(), self.1) }
        })
    }

    fn checked(self, index: usize) -> u32 {
        assert!(index < self.facts().operand_count as usize, "no such operand");
        index as u32
    }
}

/// As in LLVM's own dumps.
impl std::fmt::Debug for Instruction<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // SAFETY: the instruction is alive.
        let text =
            ffi::collect(|sink, add| unsafe { ffi::ml_instruction_print(self.1, sink, add) });
        formatter.write_str(&String::from_utf8_lossy(&text))
    }
}
