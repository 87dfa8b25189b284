//! Makes instructions of the moves, just before copies are coalesced.
//!
//! A cell in an ordinary register becomes one virtual register, which is copied from and to its own
//! at the entry, at calls and at returns. Its moves are copies too, so the coalescer leaves none,
//! and liveness stays exact for whatever takes scratch registers later.

use super::holders;
use super::moves::{Cell, Move};
use memloom_llvm::machine::NewOperand::{Definition, ImplicitDefinition, ImplicitUse, Number, Use};
use memloom_llvm::machine::{Block, Function, Instruction, NewOperand, Operand, Register};
use memloom_plan::Plan;
use memloom_plan::windows::{Bank, Storage};
use std::collections::BTreeMap;

/// Among the operands of inline assembly, behind its text and two numbers.
const VALUE_OPERAND: usize = 3;

struct Held {
    own: Register,
    variable: Register,
    is_received: bool,
}

fn missing(name: &str) -> String {
    format!("internal error: this LLVM has no `{name}`")
}

pub fn run(function: &Function, plan: &Plan) -> Result<(), String> {
    let banks = super::banks(plan);
    if banks.is_empty() {
        return Ok(());
    }
    let instructions: Vec<_> =
        function.blocks().into_iter().flat_map(Block::instructions).collect();
    let as_move = |&instruction| Some((instruction, move_of(instruction, banks)?));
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
                return Err(format!(
                    "the bank `{bank}` has the register {name}, which is reserved"
                ));
            }
            let is_received = holders::receives(function.ir(), bank);
            held.insert(cell, Held { own, variable: function.new_register(class), is_received });
        }
    }
    for (at, this) in moves {
        let value = at.operands()[VALUE_OPERAND];
        let replace = |name: &str, operands: &[NewOperand]| insert(at, Some(at), name, operands);
        match (&banks[this.cell.bank].storage, held.get(&this.cell), value.register()) {
            (_, Some(cell), Some(_)) if this.writes => {
                replace(
                    "COPY",
                    &[Definition(cell.variable), NewOperand::CopyOf(at, VALUE_OPERAND)],
                )?;
            }
            (_, Some(cell), Some(value)) => {
                replace("COPY", &[Definition(value), Use(cell.variable)])?
            }
            (Storage::Csrs { first }, ..) => {
                let csr = Number((first + this.cell.number).into());
                let zero = function.register("X0").ok_or_else(|| missing("X0"))?;
                let value_itself = NewOperand::CopyOf(at, VALUE_OPERAND);
                match value {
                    _ if !this.writes => replace("CSRRS", &[value_itself, csr, Use(zero)])?,
                    Operand::Number(_) => {
                        replace("CSRRWI", &[Definition(zero), csr, value_itself])?
                    }
                    _ => replace("CSRRW", &[Definition(zero), csr, value_itself])?,
                }
            }
            // That was reported before code generation.
            _ => {}
        }
        at.remove();
    }
    held.values().try_for_each(|cell| cell.connect(function))
}

fn move_of(instruction: Instruction, banks: &[Bank]) -> Option<Move> {
    let operands = instruction.facts().is_inline_assembly.then(|| instruction.operands())?;
    let Operand::Name(text, _) = operands.first()? else { return None };
    Move::parse(text, banks)
}

/// In the block of `like`, with its source line.
fn insert<'a>(
    like: Instruction<'a>,
    before: Option<Instruction<'a>>,
    name: &str,
    operands: &[NewOperand],
) -> Result<(), String> {
    let opcode = like.function().opcode(name).ok_or_else(|| missing(name))?;
    like.block().inspect(|block| _ = block.insert(before, opcode, operands, Some(like)));
    Ok(())
}

impl Held {
    fn connect(&self, function: &Function) -> Result<(), String> {
        let Self { own, variable, is_received } = *self;
        let (fetch, put) = ([Definition(variable), Use(own)], [Definition(own), Use(variable)]);
        let copy = function.opcode("COPY").ok_or_else(|| missing("COPY"))?;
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
                block.add_live_in(own);
                block.insert(start, copy, &fetch, None);
            }
            for at in instructions {
                let facts = at.facts();
                let clobbers =
                    |it: &Operand| matches!(it, Operand::Clobbers(it) if it.contains(own));
                // What does not preserve the register is no receiver.
                let may_receive = facts.is_call && !at.operands().iter().any(clobbers);
                if facts.is_return && facts.is_call && !(is_received && may_receive) {
                    return Err(
                        "a window in ordinary registers rules out this tail call".to_owned()
                    );
                }
                if may_receive || facts.is_return && is_received {
                    insert(at, Some(at), "COPY", &put)?;
                    at.add_operand(ImplicitUse(own));
                }
                if may_receive && !facts.is_return {
                    at.add_operand(ImplicitDefinition(own));
                    insert(at, at.next(), "COPY", &fetch)?;
                }
            }
        }
        Ok(())
    }
}
