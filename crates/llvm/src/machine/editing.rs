//! Opcodes by name, and changes to an instruction in place.

use super::{Function, Instruction, NewOperand, Opcode, Operand, Register};
use crate::ffi::{self, OperandFacts};
use std::cell::RefCell;
use std::collections::HashMap;

impl Function {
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
}

impl Operand<'_> {
    /// Physical or virtual.
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register { register, .. } | Self::Virtual { register, .. } => Some(register),
            _ => None,
        }
    }
}

impl<'a> Instruction<'a> {
    fn placed(self) -> ffi::Handle {
        assert!(self.block().is_some(), "the instruction has been removed");
        self.raw()
    }

    fn operand_facts(self, index: usize) -> OperandFacts {
        // SAFETY: the index is in range.
        unsafe { ffi::ml_instruction_operand(self.1, self.checked(index)) }
    }

    pub fn previous(self) -> Option<Self> {
        self.block()?;
        // SAFETY: the instruction is in a block.
        let previous = unsafe { ffi::ml_instruction_previous(self.1) };
        (!previous.is_null()).then_some(Self(self.0, previous))
    }

    /// Whether an operand is a register that the instruction's encoding does not show.
    pub fn is_implicit(self, index: usize) -> bool {
        self.operand_facts(index).is_implicit
    }

    /// Whether an operand is a register whose value does not matter.
    pub fn is_undefined(self, index: usize) -> bool {
        self.operand_facts(index).is_undefined
    }

    /// An explicit operand goes before the implicit ones; an implicit one goes last.
    pub fn add_operand(self, operand: NewOperand) {
        let function = self.0;
        if let NewOperand::CopyOf(from, index) = operand {
            // SAFETY: both instructions are alive, and the index is in range.
            unsafe { ffi::ml_operand_copy(function.raw(), self.1, from.1, from.checked(index)) }
        } else {
            // SAFETY: the instruction is alive, and LLVM copies any name.
            unsafe { ffi::ml_operand_add(function.raw(), self.1, &function.lower(operand)) }
        }
    }

    /// No later operand may be tied to another.
    pub fn remove_operand(self, index: usize) {
        // SAFETY: the index is in range.
        unsafe { ffi::ml_operand_remove(self.placed(), self.checked(index)) }
    }

    pub fn set_register(self, index: usize, register: Register) {
        assert!(self.operand_facts(index).kind == ffi::REGISTER, "not a register");
        let register = self.0.checked_of_either_kind(register);
        // SAFETY: the operand is a register, and the new one is this function's.
        unsafe { ffi::ml_operand_set_register(self.placed(), index as u32, register) }
    }

    pub fn set_number(self, index: usize, number: i64) {
        assert!(self.operand_facts(index).kind == ffi::NUMBER, "not a number");
        // SAFETY: the operand is a number.
        unsafe { ffi::ml_operand_set_number(self.placed(), index as u32, number) }
    }

    /// Keeps the operands, which must suit the new opcode.
    pub fn set_opcode(self, opcode: Opcode) {
        assert!(opcode.0 < self.0.facts.opcode_count, "an opcode of another target");
        // SAFETY: the instruction is in a block, and the opcode is in range.
        unsafe { ffi::ml_instruction_set_opcode(self.0.raw(), self.placed(), opcode.0) }
    }

    /// Says that this instruction also reaches the memory that another does.
    pub fn add_memory_of(self, other: Instruction<'a>) {
        // SAFETY: both instructions are alive.
        unsafe { ffi::ml_instruction_add_memory(self.0.raw(), self.1, other.1) }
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
