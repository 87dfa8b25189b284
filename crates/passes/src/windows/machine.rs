//! Makes instructions of the moves, just before copies are coalesced.
//!
//! A cell in an ordinary register becomes a [`Variable`], which is copied from and to that register
//! at the entry, at calls and at returns. Its moves are copies too, so the coalescer leaves none,
//! and liveness stays exact for whatever takes scratch registers later.

use super::holders;
use super::moves::{Cell, Move};
use super::variable::Variable;
use memloom_llvm::machine::NewOperand::{Definition, ImplicitDefinition, ImplicitUse, Number, Use};
use memloom_llvm::machine::{Block, Function, Instruction, NewOperand, Operand, Register};
use memloom_plan::Plan;
use memloom_plan::windows::Storage;
use std::collections::BTreeMap;

/// Among the operands of inline assembly, behind its text and two numbers.
const VALUE_OPERAND: usize = 3;

pub(super) fn missing(name: &str) -> String {
    format!("internal error: this LLVM has no `{name}`")
}

pub fn run(function: &Function, plan: &Plan) -> Result<(), String> {
    let banks = super::banks(plan);
    if banks.is_empty() {
        return Ok(());
    }
    let instructions: Vec<_> = function.instructions().collect();
    let as_move = |&each| Some((each, Move::parse(Instruction::assembly(each)?, banks)?));
    let moves: Vec<_> = instructions.iter().filter_map(as_move).collect();
    let makes_calls = instructions.iter().any(|instruction| instruction.facts().is_call);
    let mut held = BTreeMap::new();
    for (position, bank) in banks.iter().enumerate() {
        let Some(registers) = bank.registers().filter(|_| holders::holds(function.ir(), bank))
        else {
            continue;
        };
        let class = &registers.class;
        let class = function.register_class(class).ok_or_else(|| missing(class))?;
        for (number, name) in (0..).zip(&registers.names) {
            let cell = Cell { bank: position, number };
            // One that it cannot change is safe as a callee-saved register.
            if !makes_calls && moves.iter().all(|(_, it)| it.cell != cell) {
                continue;
            }
            let own = function.register(name).ok_or_else(|| missing(name))?;
            if function.is_reserved(own) {
                let (bank, name) = (&bank.name, &registers.spellings[number as usize]);
                function.error(
                    None,
                    &format!("the bank `{bank}` has the register {name}, which is reserved"),
                );
            }
            let is_received = holders::receives(function.ir(), bank);
            held.insert(cell, (own, is_received, Variable::new(function, class)?));
        }
    }
    for (at, this) in moves {
        let (value, block) = (NewOperand::CopyOf(at, VALUE_OPERAND), block_of(at));
        match (&banks[this.cell.bank].storage, held.get_mut(&this.cell)) {
            (_, Some((.., variable))) if this.writes => variable.set(block, Some(at), value),
            (_, Some((.., variable))) => variable.get(at, value),
            (Storage::Csrs { first }, _) => {
                let csr = Number((first + this.cell.number).into());
                let zero = function.register("X0").ok_or_else(|| missing("X0"))?;
                let (name, operands) = match at.operands()[VALUE_OPERAND] {
                    _ if !this.writes => ("CSRRS", [value, csr, Use(zero)]),
                    Operand::Number(_) => ("CSRRWI", [Definition(zero), csr, value]),
                    _ => ("CSRRW", [Definition(zero), csr, value]),
                };
                let opcode = function.opcode(name).ok_or_else(|| missing(name))?;
                block.insert(Some(at), opcode, &operands, Some(at));
            }
            // No other kind is left by now, and the assembler would refuse it.
            _ => continue,
        }
        at.remove();
    }
    for (own, is_received, mut variable) in held.into_values() {
        connect(function, &mut variable, own, is_received)?;
        variable.finish();
    }
    Ok(())
}

fn block_of(instruction: Instruction<'_>) -> Block<'_> {
    instruction.block().expect("it has not been removed")
}

/// Puts a cell in its own register wherever control passes between functions.
fn connect<'a>(
    function: &'a Function,
    variable: &mut Variable<'a>,
    own: Register,
    is_received: bool,
) -> Result<(), String> {
    if is_received {
        function.stop_preserving(own);
    }
    for (position, block) in function.blocks().into_iter().enumerate() {
        let instructions = block.instructions();
        if position == 0 || block.is_landing_pad() {
            let label = instructions.iter().find(|it| it.opcode_name() == "EH_LABEL");
            let start = match label.filter(|_| position != 0) {
                Some(label) => label.next(),
                None => instructions.first().copied(),
            };
            if position == 0 && !is_received {
                // The caller's value is the prologue's to save, and no part of the window.
                let name = "IMPLICIT_DEF";
                let opcode = function.opcode(name).ok_or_else(|| missing(name))?;
                block.insert(start, opcode, &[Definition(own)], None);
            } else {
                block.add_live_in(own);
            }
            variable.set(block, start, Use(own));
        }
        for at in instructions {
            let facts = at.facts();
            let clobbers = |it: &Operand| matches!(it, Operand::Clobbers(it) if it.contains(own));
            // What does not preserve the register is no receiver.
            let may_receive = facts.is_call && !at.operands().iter().any(clobbers);
            if facts.is_return && facts.is_call && !(is_received && may_receive) {
                return Err("a window in ordinary registers rules out a tail call here".to_owned());
            }
            if may_receive || facts.is_return && is_received {
                variable.get(at, Definition(own));
                at.add_operand(ImplicitUse(own));
            }
            if may_receive && !facts.is_return {
                at.add_operand(ImplicitDefinition(own));
                variable.set(block, at.next(), Use(own));
            }
        }
    }
    Ok(())
}
