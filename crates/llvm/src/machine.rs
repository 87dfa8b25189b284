//! A function in the code generator. A removed instruction keeps its memory until the function
//! goes, and blocks are never removed, so a handle stays valid while the function is borrowed.

mod convention;
mod editing;
mod flow;
mod registers;

use crate::Position;
use crate::ffi::{self, FunctionFacts, Handle, MachineContext, OperandFacts};
use crate::ir;
use std::ptr::null_mut;

pub use crate::ffi::InstructionFacts;
pub use flow::Provenance;
pub use registers::RegisterClass;

pub struct Function {
    context: MachineContext,
    facts: FunctionFacts,
    position: Position,
}

#[derive(Clone, Copy)]
pub struct Block<'a>(&'a Function, Handle);

#[derive(Clone, Copy)]
pub struct Instruction<'a>(&'a Function, Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(u32);

/// A physical register or, before allocation, a virtual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(u32);

/// How the target relocates a symbol, such as `riscv-lo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetFlag(u32);

/// The registers that a call may change.
#[derive(Clone, Copy)]
pub struct Clobbers<'a>(&'a Function, Handle);

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// A physical register.
    Register {
        register: Register,
        is_definition: bool,
    },
    Virtual {
        register: Register,
        is_definition: bool,
    },
    Number(i64),
    /// An object on the stack, before the frame is laid out.
    Slot(i32),
    Block(Block<'a>),
    Global(ir::Value<'a>, TargetFlag),
    /// A symbol that the IR does not have, or the text of inline assembly.
    Name(&'a str, TargetFlag),
    Clobbers(Clobbers<'a>),
    Other(TargetFlag),
}

#[derive(Clone, Copy)]
pub enum NewOperand<'a> {
    Use(Register),
    Definition(Register),
    /// A use that the instruction's encoding does not show.
    ImplicitUse(Register),
    ImplicitDefinition(Register),
    Block(Block<'a>),
    Number(i64),
    Symbol {
        name: &'a str,
        plus: i64,
        flag: TargetFlag,
    },
    Label(&'a str),
    CopyOf(Instruction<'a>, usize),
}

/// What the code generator remembers about the memory that an instruction reaches.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub place: Place<'a>,
    pub is_volatile: bool,
    pub is_atomic: bool,
    pub address_space: u32,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Unknown,
    Ir {
        pointer: ir::Value<'a>,
        offset: i64,
    },
    Spill,
    /// A slot at a place that the calling convention fixes.
    Fixed,
    Local,
    OutgoingArgument,
    JumpTable,
    Constants,
}

impl Opcode {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Register {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl TargetFlag {
    pub const NONE: Self = Self(0);
}

impl Function {
    /// # Safety
    /// The function and the pass must outlive the result.
    pub(crate) unsafe fn new(context: MachineContext, position: Position) -> Self {
        // SAFETY: the caller vouches for the function.
        Self { context, facts: unsafe { ffi::ml_function_facts(context.function) }, position }
    }

    pub(crate) fn raw(&self) -> Handle {
        self.context.function
    }

    fn checked(&self, register: Register) -> u32 {
        assert!(register.0 < self.facts.register_count, "a register of another target");
        register.0
    }

    pub fn ir(&self) -> ir::Function<'_> {
        // SAFETY: a machine function's IR outlives it.
        unsafe { ir::Function::new(self.facts.ir) }
    }

    /// Unique within the module.
    pub fn number(&self) -> u32 {
        self.facts.number
    }

    pub fn is_outlined(&self) -> bool {
        self.facts.is_outlined
    }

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

    fn opcode_name(&self, opcode: u32) -> &str {
        assert!(opcode < self.facts.opcode_count, "an opcode of another target");
        // SAFETY: the opcode is in range, and its name is static.
        unsafe { ffi::ml_opcode_name(self.raw(), opcode).as_str() }
    }

    /// Every register of the target, with its name.
    pub fn registers(&self) -> impl Iterator<Item = (Register, &str)> {
        (1..self.facts.register_count).map(|register| {
            // SAFETY: the register is in range, and its name is static.
            (Register(register), unsafe { ffi::ml_register_name(self.raw(), register).as_str() })
        })
    }

    pub fn registers_overlap(&self, a: Register, b: Register) -> bool {
        // SAFETY: both registers are in range.
        unsafe { ffi::ml_registers_overlap(self.raw(), self.checked(a), self.checked(b)) }
    }

    pub fn is_reserved(&self, register: Register) -> bool {
        // SAFETY: the register is in range, and reservations are fixed before any position.
        unsafe { ffi::ml_register_is_reserved(self.raw(), self.checked(register)) }
    }

    pub fn target_flag(&self, name: &str) -> Option<TargetFlag> {
        let mut flag = 0;
        // SAFETY: the function is alive, and LLVM only reads the name.
        unsafe { ffi::ml_target_flag(self.raw(), name.into(), &mut flag) }
            .then_some(TargetFlag(flag))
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

    /// For each of [`Self::blocks`], an estimate of how often it runs in one call.
    pub fn block_frequencies(&self) -> Vec<f64> {
        let MachineContext { function, pass } = self.context;
        // SAFETY: the function and the pass are alive, and every pass requires this analysis.
        ffi::collect(|sink, add| unsafe { ffi::ml_function_frequencies(function, pass, sink, add) })
    }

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
        let at = at.map_or(null_mut(), |instruction| instruction.1);
        // SAFETY: the handles are alive or null, and LLVM is done with the text when it returns.
        unsafe { ffi::ml_function_error(self.raw(), at, message.into()) }
    }

    /// Tells the verifier that blocks no longer describe the control flow, which is harmless when
    /// only emission remains.
    pub fn stop_verifying(&self) {
        assert!(self.position == Position::BeforeEmission, "later passes need the control flow");
        // SAFETY: the function is alive.
        unsafe { ffi::ml_function_stop_verifying(self.raw()) }
    }

    fn lower(&self, operand: NewOperand) -> OperandFacts {
        let (kind, number, name, target_flags) = match operand {
            NewOperand::Use(register)
            | NewOperand::Definition(register)
            | NewOperand::ImplicitUse(register)
            | NewOperand::ImplicitDefinition(register) => {
                (ffi::REGISTER, self.checked_of_either_kind(register).into(), "", 0)
            }
            NewOperand::Block(_) => (ffi::BLOCK, 0, "", 0),
            NewOperand::Number(number) => (ffi::NUMBER, number, "", 0),
            NewOperand::Symbol { name, plus, flag } => (ffi::NAME, plus, name, flag.0),
            NewOperand::Label(name) => (ffi::LABEL, 0, name, 0),
            NewOperand::CopyOf(..) => unreachable!("a copy is made on LLVM's side"),
        };
        let is_definition =
            matches!(operand, NewOperand::Definition(_) | NewOperand::ImplicitDefinition(_));
        let is_implicit =
            matches!(operand, NewOperand::ImplicitUse(_) | NewOperand::ImplicitDefinition(_));
        let pointer = if let NewOperand::Block(block) = operand { block.1 } else { null_mut() };
        let (name, is_undefined) = (name.into(), false);
        OperandFacts {
            kind,
            is_definition,
            is_implicit,
            is_undefined,
            target_flags,
            number,
            pointer,
            name,
        }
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
    pub fn predecessors(self) -> Vec<Self> {
        self.0.blocks_from(ffi::ml_block_predecessors, self.1)
    }

    pub fn successors(self) -> Vec<Self> {
        self.0.blocks_from(ffi::ml_block_successors, self.1)
    }

    pub fn instructions(self) -> Vec<Instruction<'a>> {
        // SAFETY: the block is alive.
        let all =
            ffi::collect(|sink, add| unsafe { ffi::ml_block_instructions(self.1, sink, add) });
        all.into_iter().map(|instruction| Instruction(self.0, instruction)).collect()
    }

    /// With the callee-saved registers that the function has not saved.
    pub fn live_in(self) -> Vec<Register> {
        self.live(false)
    }

    /// With the callee-saved registers that the function has not saved, or has restored.
    pub fn live_out(self) -> Vec<Register> {
        self.live(true)
    }

    fn live(self, at_end: bool) -> Vec<Register> {
        // SAFETY: the block is alive.
        let live =
            ffi::collect(|sink, add| unsafe { ffi::ml_block_live(self.1, at_end, sink, add) });
        live.into_iter().map(Register).collect()
    }

    /// Through its address, by an exception, or from inline assembly. Jump tables do not count.
    pub fn is_entered_indirectly(self) -> bool {
        // SAFETY: the block is alive.
        unsafe { ffi::ml_block_is_entered_indirectly(self.1) }
    }

    /// An empty block right behind this one, with no edges.
    pub fn add_behind(self) -> Self {
        assert!(self.0.position == Position::BeforeEmission, "later passes need the control flow");
        // SAFETY: the block is alive.
        Self(self.0, unsafe { ffi::ml_block_add_behind(self.1) })
    }

    /// Adds an instruction before another, or at the end. It takes its source line from `like`.
    pub fn insert(
        self,
        before: Option<Instruction<'a>>,
        opcode: Opcode,
        operands: &[NewOperand],
        like: Option<Instruction<'a>>,
    ) -> Instruction<'a> {
        let function = self.0;
        assert!(opcode.0 < function.facts.opcode_count, "an opcode of another target");
        assert!(before.is_none_or(|before| before.block() == Some(self)), "not in this block");
        let [before, like] = [before, like].map(|other| other.map_or(null_mut(), |other| other.1));
        // SAFETY: the opcode is in range, and `before` is null or in this block.
        let made = unsafe { ffi::ml_instruction_insert(self.1, before, opcode.0, like) };
        let made = Instruction(function, made);
        operands.iter().for_each(|&operand| made.add_operand(operand));
        made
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

    pub fn function(self) -> &'a Function {
        self.0
    }

    pub fn facts(self) -> InstructionFacts {
        // SAFETY: the instruction is alive.
        unsafe { ffi::ml_instruction_facts(self.1) }
    }

    pub fn opcode(self) -> Opcode {
        Opcode(self.facts().opcode)
    }

    pub fn opcode_name(self) -> &'a str {
        self.0.opcode_name(self.facts().opcode)
    }

    /// `None` once it is removed.
    pub fn block(self) -> Option<Block<'a>> {
        // SAFETY: the instruction is alive.
        let block = unsafe { ffi::ml_instruction_block(self.1) };
        (!block.is_null()).then_some(Block(self.0, block))
    }

    pub fn next(self) -> Option<Self> {
        self.block()?;
        // SAFETY: the instruction is in a block.
        let next = unsafe { ffi::ml_instruction_next(self.1) };
        (!next.is_null()).then_some(Self(self.0, next))
    }

    pub fn bytes(self) -> u32 {
        // SAFETY: the instruction is in a block, through which the target reaches its function.
        self.block().map_or(0, |_| unsafe { ffi::ml_instruction_bytes(self.0.raw(), self.1) })
    }

    fn checked(self, index: usize) -> u32 {
        assert!(index < self.facts().operand_count as usize, "no such operand");
        index as u32
    }

    pub fn operands(self) -> Vec<Operand<'a>> {
        let function = self.0;
        let operand = |index| {
            // SAFETY: the index is in range, and what an operand refers to outlives the function.
            unsafe {
                let facts = ffi::ml_instruction_operand(self.1, index);
                let flag = TargetFlag(facts.target_flags);
                match (facts.kind, ir::Value::new(facts.pointer.cast())) {
                    (ffi::REGISTER, _)
                        if (1..function.facts.register_count.into()).contains(&facts.number) =>
                    {
                        let register = Register(facts.number as u32);
                        Operand::Register { register, is_definition: facts.is_definition }
                    }
                    (ffi::REGISTER, _) if Register(facts.number as u32).is_virtual() => {
                        let register = Register(facts.number as u32);
                        Operand::Virtual { register, is_definition: facts.is_definition }
                    }
                    (ffi::SLOT, _) => Operand::Slot(facts.number as i32),
                    (ffi::NUMBER, _) => Operand::Number(facts.number),
                    (ffi::BLOCK, _) => Operand::Block(Block(function, facts.pointer)),
                    (ffi::GLOBAL, Some(global)) => Operand::Global(global, flag),
                    (ffi::NAME, _) => Operand::Name(facts.name.as_str(), flag),
                    (ffi::CLOBBERS, _) => Operand::Clobbers(Clobbers(function, facts.pointer)),
                    _ => Operand::Other(flag),
                }
            }
        };
        (0..self.facts().operand_count).map(operand).collect()
    }

    /// Empty if nothing is known. More than one means any of them.
    pub fn memory(self) -> Vec<Memory<'a>> {
        let memory = |index| {
            // SAFETY: the index is in range, and the IR outlives the machine function.
            let (facts, pointer) = unsafe {
                let facts = ffi::ml_instruction_memory(self.0.raw(), self.1, index);
                let pointer = ir::Value::new(facts.pointer);
                (facts, pointer)
            };
            let place = match (facts.place, pointer) {
                (1, Some(pointer)) => Place::Ir { pointer, offset: facts.offset },
                (2, _) => Place::Spill,
                (3, _) => Place::Fixed,
                (4, _) => Place::Local,
                (5, _) => Place::OutgoingArgument,
                (6, _) => Place::JumpTable,
                (7, _) => Place::Constants,
                _ => Place::Unknown,
            };
            let ffi::MemoryFacts { is_volatile, is_atomic, address_space, bytes, .. } = facts;
            Memory {
                place,
                is_volatile,
                is_atomic,
                address_space,
                bytes: (bytes > 0).then_some(bytes),
            }
        };
        (0..self.facts().memory_operand_count).map(memory).collect()
    }

    /// Gives a jump or a call another target: a label or a symbol.
    pub fn retarget(self, index: usize, target: NewOperand) {
        assert!(matches!(target, NewOperand::Label(_) | NewOperand::Symbol { plus: 0, .. }));
        assert!(matches!(
            self.operands()[index],
            Operand::Block(_) | Operand::Global(..) | Operand::Name(..)
        ));
        // SAFETY: the index is in range, and both operands are of kinds that the function takes.
        unsafe {
            ffi::ml_operand_retarget(self.0.raw(), self.1, index as u32, &self.0.lower(target))
        }
    }

    pub fn remove(self) {
        if self.block().is_some() {
            // SAFETY: the instruction is in a block.
            unsafe { ffi::ml_instruction_remove(self.1) }
        }
    }
}

impl Clobbers<'_> {
    pub fn contains(self, register: Register) -> bool {
        // SAFETY: a mask has a bit for every register in range, and outlives the function.
        unsafe { ffi::ml_mask_clobbers(self.1, self.0.checked(register)) }
    }
}
