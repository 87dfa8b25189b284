//! Which physical registers hold a value that is still needed, and which are free.
//!
//! Within a block it is LLVM's own backward walk from the successors' live-in lists. Whatever that
//! cannot see makes registers count as taken, never as free.

use super::{Block, Function, Instruction, Operand, Register, RegisterClass};
use crate::ffi;
use std::collections::HashMap;

/// The live physical registers before each instruction of one block.
///
/// It describes the block as it was when [`Block::liveness`] made it. That still holds after adding
/// code that changes only free registers, and leaves nothing in them for later.
pub struct Liveness<'a> {
    function: &'a Function,
    before: HashMap<Instruction<'a>, Vec<Register>>,
    at_end: Vec<Register>,
}

impl<'a> Block<'a> {
    /// The registers that are live where it starts, with the callee-saved ones that the function has
    /// not saved.
    pub fn live_in(self) -> Vec<Register> {
        self.live(false)
    }

    /// The registers that are live where it ends, with the callee-saved ones that the function has not
    /// saved, or has restored.
    pub fn live_out(self) -> Vec<Register> {
        self.live(true)
    }

    fn live(self, at_end: bool) -> Vec<Register> {
        // SAFETY: the block is alive.
        let live =
            ffi::collect(|sink, add| unsafe { ffi::ml_block_live(self.1, at_end, sink, add) });
        live.into_iter().map(Register).collect()
    }

    /// Walks the block once, for any number of questions.
    ///
    /// # Panics
    /// Before register allocation, where [`Function::new_register`] gives a free register.
    pub fn liveness(self) -> Liveness<'a> {
        let function = self.0;
        assert!(!function.position.precedes_allocation(), "registers are not yet allocated");
        // SAFETY: the block is alive.
        let all = ffi::collect(|sink, add| unsafe { ffi::ml_block_liveness(self.1, sink, add) });
        let mut instructions = self.instructions();
        // SAFETY: the instruction is alive.
        let is_inner = |each: &Instruction| unsafe { ffi::ml_instruction_is_inside_bundle(each.1) };
        instructions.retain(|each| !is_inner(each));
        let sets = all.split(|&register| register == 0).take(instructions.len());
        let mut sets: Vec<Vec<_>> =
            sets.map(|set| set.iter().copied().map(Register).collect()).collect();
        sets.reverse();
        // Up to such an instruction, whatever has a value may be needed.
        if let Some(last) = instructions.iter().rposition(|&each| hides_its_uses(each)) {
            let mut valued = self.live_in();
            for (instruction, live) in instructions[..=last].iter().zip(&mut sets) {
                add_new(live, valued.iter().copied());
                add_new(&mut valued, instruction.operands().into_iter().filter_map(defined));
            }
        }
        let before = instructions.into_iter().zip(sets).collect();
        Liveness { function, before, at_end: self.live_out() }
    }
}

/// On RISC-V, the call of `-msave-restore` does not list the registers that it saves, nor Zcmp's
/// pop-and-return the function's result.
fn hides_its_uses(instruction: Instruction) -> bool {
    let facts = instruction.facts();
    facts.sets_up_frame && facts.is_call
        || facts.destroys_frame && facts.is_return && facts.may_load && !facts.is_call
}

fn defined(operand: Operand) -> Option<Register> {
    operand.register().filter(|_| matches!(operand, Operand::Register { is_definition: true, .. }))
}

fn add_new(set: &mut Vec<Register>, registers: impl Iterator<Item = Register>) {
    for register in registers {
        if !set.contains(&register) {
            set.push(register);
        }
    }
}

impl<'a> Liveness<'a> {
    /// The registers that may be live before an instruction, or at the block's end.
    /// `None` inside a bundle, and for an instruction that the block did not have.
    pub fn live(&self, before: Option<Instruction<'a>>) -> Option<&[Register]> {
        before.map_or(Some(&self.at_end), |each| self.before.get(&each)).map(Vec::as_slice)
    }

    /// Whether code before an instruction, or at the block's end, may change a register.
    ///
    /// No register is free in a naked or an outlined function, under `-enable-ipra`, or after
    /// [`Function::stop_verifying`]: code that the blocks do not show may need any of them.
    pub fn is_free(&self, before: Option<Instruction<'a>>, register: Register) -> bool {
        let function = self.function;
        let is_apart = |&live: &Register| !function.registers_overlap(live, register);
        !function.is_reserved(register)
            && self.live(before).is_some_and(|live| live.iter().all(is_apart))
            && function.has_exact_flow()
            && !(function.is_outlined() || function.callers_know_its_registers())
            && !function.ir().has_attribute("naked")
    }

    /// The registers of a class that are [free](Self::is_free) there, in the allocator's order.
    pub fn free(&self, before: Option<Instruction<'a>>, class: RegisterClass) -> Vec<Register> {
        let mut members = self.function.class_members(class);
        members.retain(|&register| self.is_free(before, register));
        members
    }
}

impl Instruction<'_> {
    /// The registers of a class that code right before it may change. This walks its block, so for
    /// many instructions use [`Block::liveness`].
    pub fn free_registers(self, class: RegisterClass) -> Vec<Register> {
        self.block().map(|block| block.liveness().free(Some(self), class)).unwrap_or_default()
    }
}
