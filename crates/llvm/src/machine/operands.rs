//! Operands, as a pass reads them and as it gives them.

use super::{Block, Function, Instruction, Register};
use crate::ffi::{self, Handle, OperandFacts};
use crate::ir;
use std::ptr::null_mut;

/// How the target relocates a symbol, such as `riscv-lo`. See [`Function::target_flag`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetFlag(u32);

/// The registers that a call may change.
#[derive(Clone, Copy)]
pub struct Clobbers<'a>(&'a Function, Handle);

/// An operand that an instruction has.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// A physical register.
    Register {
        /// Which one.
        register: Register,
        /// The instruction writes it. One that also reads it has it twice.
        is_definition: bool,
    },
    /// A virtual register, before allocation.
    Virtual {
        /// Which one.
        register: Register,
        /// The instruction writes it.
        is_definition: bool,
    },
    /// An immediate.
    Number(i64),
    /// An object on the stack, before the frame is laid out.
    Slot(i32),
    /// Where a branch goes, or where a phi's value comes from.
    Block(Block<'a>),
    /// The address of a function or a variable of the IR.
    Global(ir::Value<'a>, TargetFlag),
    /// A symbol that the IR does not have, or the text of inline assembly.
    Name(&'a str, TargetFlag),
    /// What a call may change.
    Clobbers(Clobbers<'a>),
    /// Any other kind, or the lack of a register.
    Other(TargetFlag),
}

/// An operand to give an instruction.
#[derive(Clone, Copy)]
pub enum NewOperand<'a> {
    /// A register that it reads.
    Use(Register),
    /// A register that it writes.
    Definition(Register),
    /// A use that the instruction's encoding does not show.
    ImplicitUse(Register),
    /// A definition that the instruction's encoding does not show.
    ImplicitDefinition(Register),
    /// LLVM's `$noreg`, as for an x86 address without an index.
    NoRegister,
    /// Where a branch goes.
    Block(Block<'a>),
    /// An immediate.
    Number(i64),
    /// The address of a symbol.
    Symbol {
        /// As the assembler spells it.
        name: &'a str,
        /// The bytes to add.
        plus: i64,
        /// Which part of the address, or which relocation.
        flag: TargetFlag,
    },
    /// A label of the assembler, to define or to refer to.
    Label(&'a str),
    /// The operand that another instruction has at an index, of whatever kind.
    CopyOf(Instruction<'a>, usize),
}

impl TargetFlag {
    /// The whole address.
    pub const NONE: Self = Self(0);
}

impl Clobbers<'_> {
    /// Whether the call may change that physical register.
    pub fn contains(self, register: Register) -> bool {
        // SAFETY: a mask has a bit for every register in range, and outlives the function.
        unsafe { ffi::ml_mask_clobbers(self.1, self.0.checked(register)) }
    }
}

impl Operand<'_> {
    /// The register, if it is a physical or a virtual one.
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register { register, .. } | Self::Virtual { register, .. } => Some(register),
            _ => None,
        }
    }
}

impl Function {
    /// A flag by the name that LLVM's dumps show in `target-flags(...)`.
    pub fn target_flag(&self, name: &str) -> Option<TargetFlag> {
        let mut flag = 0;
        // SAFETY: the function is alive, and LLVM only reads the name.
        unsafe { ffi::ml_target_flag(self.raw(), name.into(), &mut flag) }
            .then_some(TargetFlag(flag))
    }

    pub(super) fn lower(&self, operand: NewOperand) -> OperandFacts {
        let (kind, number, name, target_flags) = match operand {
            NewOperand::Use(register)
            | NewOperand::Definition(register)
            | NewOperand::ImplicitUse(register)
            | NewOperand::ImplicitDefinition(register) => {
                (ffi::REGISTER, self.checked_of_either_kind(register).into(), "", 0)
            }
            NewOperand::NoRegister => (ffi::REGISTER, 0, "", 0),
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

impl<'a> Instruction<'a> {
    /// In LLVM's order: the results, the other explicit operands, and then the implicit ones.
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

    /// The text, if it is inline assembly.
    pub fn assembly(self) -> Option<&'a str> {
        let operands = self.facts().is_inline_assembly.then(|| self.operands())?;
        if let Operand::Name(text, _) = *operands.first()? { Some(text) } else { None }
    }

    pub(super) fn operand_facts(self, index: usize) -> OperandFacts {
        // SAFETY: the index is in range.
        unsafe { ffi::ml_instruction_operand(self.1, self.checked(index)) }
    }

    /// Whether an operand is a register that the instruction's encoding does not show.
    pub fn is_implicit(self, index: usize) -> bool {
        self.operand_facts(index).is_implicit
    }

    /// Whether an operand is a register whose value does not matter.
    pub fn is_undefined(self, index: usize) -> bool {
        self.operand_facts(index).is_undefined
    }
}
