//! Changes to instructions in place, and the checks when a pass has made them.

use super::{Function, Instruction, NewOperand, Opcode, Operand, Register};
use crate::Position;
use crate::ffi::{self, Handle};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

// What the running pass has done so far. In `Function`, this would make each handle a key with interior
// mutability.
thread_local! {
    /// One edit may leave an instruction wrong until the next, so they are checked at the end.
    static EDITED: RefCell<BTreeSet<Handle>> = const { RefCell::new(BTreeSet::new()) };
    /// From the first change on: whether LLVM's verifier is to judge the result.
    static NEEDS_VERIFIER: Cell<Option<bool>> = const { Cell::new(None) };
}

impl Function {
    /// Every change passes its handle through here first.
    pub(super) fn changing(&self, handle: Handle) -> Handle {
        // What was wrong before is not this pass's doing.
        let was_valid = || self.is_verified && self.has_exact_flow() && self.verify().is_ok();
        NEEDS_VERIFIER.set(Some(NEEDS_VERIFIER.get().unwrap_or_else(was_valid)));
        handle
    }

    /// It must follow every pass. After an error, LLVM must not go on with the function.
    pub(crate) fn check_changes(&self) -> Result<(), String> {
        let is_judged = NEEDS_VERIFIER.take() == Some(true) && self.has_exact_flow();
        let edited = EDITED.take().into_iter().map(|each| Instruction(self, each));
        edited.filter(|each| each.block().is_some()).try_for_each(Instruction::check_operands)?;
        if is_judged { self.verify() } else { Ok(()) }
    }
}

impl<'a> Instruction<'a> {
    pub(super) fn is_edited(self) -> bool {
        EDITED.with_borrow(|edited| edited.contains(&self.1))
    }

    fn edited(self) -> Handle {
        assert!(self.block().is_some(), "the instruction has been removed");
        EDITED.with_borrow_mut(|edited| edited.insert(self.1));
        self.0.changing(self.1)
    }

    /// Takes it out of its block. The handle stays valid.
    pub fn remove(self) {
        if self.block().is_some() {
            // SAFETY: the instruction is in a block.
            unsafe { ffi::ml_instruction_remove(self.0.changing(self.1)) }
        }
    }

    /// An explicit operand goes before the implicit ones; an implicit one goes last.
    pub fn add_operand(self, operand: NewOperand) {
        if matches!(operand, NewOperand::ImplicitUse(_) | NewOperand::ImplicitDefinition(_)) {
            self.0.changing(self.1);
        } else {
            self.edited();
        }
        self.push_operand(operand);
    }

    pub(super) fn push_operand(self, operand: NewOperand) {
        let function = self.0;
        if let NewOperand::CopyOf(from, index) = operand {
            // SAFETY: both instructions are alive, and the index is in range.
            unsafe { ffi::ml_operand_copy(function.raw(), self.1, from.1, from.checked(index)) }
        } else {
            // SAFETY: the instruction is alive, and LLVM copies any name.
            unsafe { ffi::ml_operand_add(function.raw(), self.1, &function.lower(operand)) }
        }
    }

    /// Later operands move up.
    ///
    /// # Panics
    /// On inline assembly, or if a later operand is tied to another.
    pub fn remove_operand(self, index: usize) {
        assert!(!self.facts().is_inline_assembly, "inline assembly keeps its operands");
        let checked = self.checked(index);
        assert!(!self.has_tie_from(index + 1), "a later operand is tied to another");
        // SAFETY: the index is in range, and no tie refers to an operand that moves.
        unsafe { ffi::ml_operand_remove(self.edited(), checked) }
    }

    /// Puts another register in an operand that is one.
    pub fn set_register(self, index: usize, register: Register) {
        assert!(self.operand_facts(index).kind == ffi::REGISTER, "not a register");
        let register = self.0.checked_of_either_kind(register);
        // SAFETY: the operand is a register, and the new one is this function's.
        unsafe { ffi::ml_operand_set_register(self.edited(), index as u32, register) }
    }

    /// Puts another number in an operand that is one.
    pub fn set_number(self, index: usize, number: i64) {
        assert!(self.operand_facts(index).kind == ffi::NUMBER, "not a number");
        // SAFETY: the operand is a number.
        unsafe { ffi::ml_operand_set_number(self.edited(), index as u32, number) }
    }

    /// Keeps the operands, the implicit ones too. They must suit the new opcode when the pass ends.
    ///
    /// # Panics
    /// If the opcode is that of inline assembly, or one that [`Block::build`](super::Block::build)
    /// refuses.
    pub fn set_opcode(self, opcode: Opcode) {
        let name = self.0.opcode_name(opcode.0);
        assert!(!name.starts_with("INLINEASM"), "inline assembly must be built afresh");
        // SAFETY: the instruction is in a block, and the opcode has a name, so it is in range.
        unsafe { ffi::ml_instruction_set_opcode(self.0.raw(), self.edited(), opcode.0) }
        self.check_opcode().unwrap_or_else(|problem| panic!("{problem}"));
    }

    /// Gives a jump or a call another target: a label, or a symbol without an offset.
    ///
    /// # Panics
    /// If the operand is no symbol. At [`Position::BeforeEmission`] it may also be a block.
    pub fn retarget(self, index: usize, target: NewOperand) {
        assert!(matches!(target, NewOperand::Label(_) | NewOperand::Symbol { plus: 0, .. }));
        let can_change = match self.operands()[index] {
            Operand::Block(_) => self.0.position == Position::BeforeEmission,
            other => matches!(other, Operand::Global(..) | Operand::Name(..)),
        };
        assert!(can_change, "not a target that can change here");
        let (function, target) = (self.0.raw(), self.0.lower(target));
        // SAFETY: the index is in range, and both operands are of kinds that the function takes.
        unsafe { ffi::ml_operand_retarget(function, self.edited(), index as u32, &target) }
    }

    /// Says that this instruction also reaches the memory that another does.
    pub fn add_memory_of(self, other: Instruction<'a>) {
        // SAFETY: both instructions are alive.
        unsafe { ffi::ml_instruction_add_memory(self.0.raw(), self.edited(), other.1) }
    }
}
