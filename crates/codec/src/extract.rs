//! Turns the path that valid cells take through a routine into a sequence.
//!
//! The routine runs on many samples. If all take one path, its instructions are replayed on
//! symbolic values, and each branch on it becomes a check that leaves for the runtime when it
//! would go the other way. The sequence is therefore right for every input, sampled or not; the
//! samples only decide which inputs are fast. Whatever does not fit (several paths, a table, a
//! long path) yields no sequence, and the runtime performs that kind of access.

use crate::Error;
use crate::machine::{Machine, is_sample_cell, samples};
use crate::simplify::{self, Code};
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_weaver::{self as weaver, Role, Sequence, Value};
use std::collections::HashMap;

/// Beyond this many instructions, the gain over a call no longer pays for the room.
const INLINE_LIMIT: usize = 64;
const PATH_LIMIT: usize = 200;
const SAMPLE_COUNT: usize = 512;

#[derive(Clone, Copy, PartialEq)]
struct Executed {
    pc: u32,
    instruction: Instruction,
    is_taken: bool,
    /// The address, if it is an access to something other than the cells.
    elsewhere: Option<u32>,
}

pub fn sequence(machine: &mut Machine, op: Op) -> Result<Option<Sequence<Op>>, Error> {
    let (routine, distance) = (machine.routine(op)?, machine.distance);
    let (Some(Memory::Load { bytes, .. }) | Some(Memory::Store { bytes })) = op.memory() else {
        return Ok(None);
    };
    let mut common = None;
    let stored = samples(SAMPLE_COUNT + 7).skip(7).map(|(value, _)| value);
    for (((value, word), stored), lane) in samples(SAMPLE_COUNT).zip(stored).zip(0..) {
        machine.put(word, value)?;
        let mut path = Vec::new();
        let address = word + lane * u32::from(bytes) % 4;
        let outcome = machine.call(routine, &[address, stored], |instruction, before, after| {
            let address = before.get(instruction.rs1).wrapping_add_signed(instruction.imm);
            let is_elsewhere =
                instruction.op.memory().is_some() && !is_sample_cell(address, distance);
            let is_taken = after.pc == before.pc.wrapping_add_signed(instruction.imm);
            let elsewhere = is_elsewhere.then_some(address);
            let is_taken = is_taken && instruction.op.format() == Format::Branch;
            path.push(Executed { pc: before.pc, instruction, is_taken, elsewhere });
        });
        if outcome.is_err()
            || path.len() > PATH_LIMIT
            || *common.get_or_insert_with(|| path.clone()) != path
        {
            return Ok(None);
        }
    }
    let is_load = op.format() == Format::Indexed;
    let sequence = common.and_then(|path| replay(&path, is_load));
    let sequence = sequence.and_then(|(code, result)| simplify::simplify(code, result, op));
    Ok(sequence.filter(|sequence| sequence.code.len() <= INLINE_LIMIT))
}

/// Here `Value::Base` still stands for the whole address.
fn replay(path: &[Executed], is_load: bool) -> Option<(Code, Option<Value>)> {
    let mut registers: [Option<Value>; 32] = [None; 32];
    for fixed in [Register::ZERO, Register::GP] {
        registers[fixed.index()] = Some(Value::Fixed(fixed.into()));
    }
    registers[Register::A0.index()] = Some(Value::Base);
    registers[Register::A1.index()] = (!is_load).then_some(Value::Data);
    let mut stack: HashMap<u32, Option<Value>> = HashMap::new();
    let mut code = Code::new();
    for &Executed { instruction, is_taken, elsewhere, .. } in path {
        let Instruction { op, rd, rs1, rs2, imm } = instruction;
        let (first, second) = (registers[rs1.index()], registers[rs2.index()]);
        let value = match (op, elsewhere) {
            (Op::Sw, Some(slot)) if rs1 == Register::SP => {
                stack.insert(slot, second);
                continue;
            }
            (Op::Lw, Some(slot)) if rs1 == Register::SP => *stack.get(&slot)?,
            (_, Some(_)) => return None,
            // A jump's target must be fixed: a call, or a return.
            (Op::Jalr, _) if first.is_some() => return None,
            (Op::Jal | Op::Jalr | Op::Auipc, _) => None,
            (Op::Addi, _) if imm == 0 || first.is_none() => first,
            (Op::Add, _) if rs1 == Register::ZERO => second,
            _ => {
                let format = op.format();
                let role = match format {
                    Format::Branch => Role::Check,
                    Format::Registers | Format::Immediate | Format::Shift | Format::Upper => {
                        Role::Compute
                    }
                    Format::Indexed | Format::Store => Role::Compute,
                    _ => return None,
                };
                let source = |present: bool, value: Option<Value>| {
                    if present { value.map(Some) } else { Some(None) }
                };
                let sources = [source(format.has_rs1(), first)?, source(format.has_rs2(), second)?];
                let result = format.has_rd().then_some(Value::Temporary(code.len() as u8));
                let op = if is_taken { op.opposite_branch()? } else { op };
                let immediate = if role == Role::Check { 0 } else { imm };
                code.push((role, weaver::Instruction { op, result, sources, immediate }));
                result
            }
        };
        if instruction.writes().is_some() {
            registers[rd.index()] = value;
        }
    }
    let result = if is_load { Some(registers[Register::A0.index()]?) } else { None };
    Some((code, result))
}
