//! New instructions and blocks.

use super::{Block, Instruction, NewOperand, Opcode, TargetFlag};
use crate::Position;
use crate::ffi;
use std::ptr::null_mut;

impl<'a> Block<'a> {
    /// Adds an empty block right behind this one, with no edges.
    ///
    /// # Panics
    /// At any position but [`Position::BeforeEmission`].
    pub fn add_behind(self) -> Self {
        assert!(self.0.position == Position::BeforeEmission, "later passes need the control flow");
        // SAFETY: the block is alive.
        Self(self.0, unsafe { ffi::ml_block_add_behind(self.0.changing(self.1)) })
    }

    /// Adds an instruction by LLVM's name for it, before another or at the end. It takes that one's
    /// source line.
    ///
    /// The operands are those that `-mllvm -print-after-all` shows, with the results first. Implicit
    /// ones that every such instruction has, such as the flags, come by themselves. An unknown name, or
    /// an operand of the wrong kind, class or number, is an error that leaves the block as it was.
    pub fn build(
        self,
        before: Option<Instruction<'a>>,
        name: &str,
        operands: &[NewOperand],
    ) -> Result<Instruction<'a>, String> {
        let missing = || format!("{} has no instruction `{name}`", self.0.architecture());
        self.try_insert(before, self.0.opcode(name).ok_or_else(missing)?, operands, before)
    }

    /// Like [`Self::build`], by opcode. It takes its source line from `like`.
    ///
    /// # Panics
    /// Where that gives an error.
    #[track_caller]
    pub fn insert(
        self,
        before: Option<Instruction<'a>>,
        opcode: Opcode,
        operands: &[NewOperand],
        like: Option<Instruction<'a>>,
    ) -> Instruction<'a> {
        match self.try_insert(before, opcode, operands, like) {
            Ok(made) => made,
            Err(problem) => panic!("{problem}"),
        }
    }

    /// Adds inline assembly without operands or a source line, before an instruction or at the end.
    /// LLVM takes it to change no register. Without side effects, it may move or remove it.
    pub fn insert_assembly(
        self,
        before: Option<Instruction<'a>>,
        text: &str,
        has_side_effects: bool,
    ) -> Instruction<'a> {
        let opcode = self.0.opcode("INLINEASM").expect("every target has inline assembly");
        let text = NewOperand::Symbol { name: text, plus: 0, flag: TargetFlag::NONE };
        self.insert(before, opcode, &[text, NewOperand::Number(has_side_effects.into())], None)
    }

    fn try_insert(
        self,
        before: Option<Instruction<'a>>,
        opcode: Opcode,
        operands: &[NewOperand],
        like: Option<Instruction<'a>>,
    ) -> Result<Instruction<'a>, String> {
        let function = self.0;
        assert!(opcode.0 < function.facts.opcode_count, "an opcode of another target");
        assert!(before.is_none_or(|before| before.block() == Some(self)), "not in this block");
        let [before, like] = [before, like].map(|other| other.map_or(null_mut(), |other| other.1));
        let block = function.changing(self.1);
        // SAFETY: the opcode is in range, and `before` is null or in this block.
        let made = unsafe { ffi::ml_instruction_insert(block, before, opcode.0, like) };
        let made = Instruction(function, made);
        operands.iter().for_each(|&operand| made.push_operand(operand));
        made.check_opcode().and_then(|()| made.check_operands()).inspect_err(|_| made.remove())?;
        Ok(made)
    }
}

impl<'a> Instruction<'a> {
    /// Adds an instruction right before this one, as [`Block::build`] does.
    pub fn build_before(self, name: &str, operands: &[NewOperand]) -> Result<Self, String> {
        self.block().ok_or("the place has been removed")?.build(Some(self), name, operands)
    }

    /// Adds an instruction right behind this one, as [`Block::build`] does.
    pub fn build_behind(self, name: &str, operands: &[NewOperand]) -> Result<Self, String> {
        self.block().ok_or("the place has been removed")?.build(self.next(), name, operands)
    }
}
