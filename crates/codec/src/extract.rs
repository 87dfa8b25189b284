//! Turns the path that valid cells take through a routine into a sequence.
//!
//! The routine runs on many samples. If all take one path, its instructions are replayed on
//! symbolic values, and each branch on it becomes a check that leaves for the runtime when it
//! would go the other way. The sequence is therefore right for every input, sampled or not; the
//! samples only decide which inputs are fast. Several paths, or a loop, go to `branching`. What
//! fits neither yields no sequence, and the runtime performs that kind of access.

use crate::machine::Machine;
use crate::simplify::{self, Code, append};
use crate::{Error, branching};
use memloom_riscv::target::RiscV;
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_sim::Hart;
use memloom_weaver::{Role, Sequence, Target, Value};
use std::collections::HashMap;
use std::ops::Range;

/// Beyond this many instructions in one access, calling the runtime adds little.
const PATH_LIMIT: usize = 400;
const SAMPLE_COUNT: usize = 640;

#[derive(Clone, Copy, PartialEq)]
pub struct Executed {
    pub pc: u32,
    pub next_pc: u32,
    pub instruction: Instruction,
    pub place: Option<Place>,
}

/// What an access reaches.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Cells,
    Stack(u32),
    /// The codec's tables and state.
    Data,
}

/// What a register holds. Anything else, such as a return address, must not reach the result.
#[derive(Clone, Copy)]
enum Contents {
    Value(Value),
    /// An address in the runtime, as it is linked here.
    Address(u32),
}

impl Executed {
    pub fn is_taken(&self) -> bool {
        self.instruction.op.format() == Format::Branch
            && self.next_pc == self.pc.wrapping_add_signed(self.instruction.imm)
    }
}

pub fn sequence(machine: &mut Machine, op: Op) -> Result<Option<Sequence<Op>>, Error> {
    let Some(paths) = paths(machine, op)? else { return Ok(None) };
    let has_one_path =
        paths.iter().all(|path| *path == paths[0]) && paths[0].len() <= 2 * crate::INLINE_LIMIT;
    let replayed =
        has_one_path.then(|| Replay::new(machine.data.clone(), op).run(&paths[0])).flatten();
    let straight = replayed.and_then(|(code, result)| simplify::simplify(code, result, op));
    let sequence = (straight.filter(|sequence| sequence.code.len() <= crate::INLINE_LIMIT))
        .or_else(|| branching::sequence(&paths, &machine.data, op));
    let changes_state = |each: &Executed| {
        each.place == Some(Place::Data) && each.instruction.op.format() == Format::Store
    };
    let needs_indivisibility = paths.iter().flatten().any(changes_state);
    Ok(sequence.map(|sequence| Sequence { needs_indivisibility, ..sequence }))
}

/// One for each sample, unless any is too long.
fn paths(machine: &mut Machine, op: Op) -> Result<Option<Vec<Vec<Executed>>>, Error> {
    let (Some(Memory::Load { bytes, .. }) | Some(Memory::Store { bytes })) = op.memory() else {
        return Ok(None);
    };
    let (routine, stack, data) =
        (machine.routine(op)?, machine.stack.clone(), machine.data.clone());
    let mut paths = Vec::with_capacity(SAMPLE_COUNT);
    let stored = machine.samples(SAMPLE_COUNT + 7).skip(7).map(|(value, _)| value);
    for (((value, word), stored), lane) in machine.samples(SAMPLE_COUNT).zip(stored).zip(0..) {
        machine.put(word, value)?;
        let mut path = Vec::new();
        let mut watch = |instruction: Instruction, before: &Hart, after: &Hart| {
            let place = instruction.op.memory().map(|_| {
                match (before.get(instruction.rs1) as u32).wrapping_add_signed(instruction.imm) {
                    address if stack.contains(&address) => Place::Stack(address),
                    address if data.contains(&address) => Place::Data,
                    _ => Place::Cells,
                }
            });
            let executed = Executed { pc: before.pc, next_pc: after.pc, instruction, place };
            path.extend((path.len() <= PATH_LIMIT).then_some(executed));
        };
        let address = word + lane * u32::from(bytes) % u32::from(machine.word_bytes());
        let arguments = [address.into(), stored, machine.second_address(address).into()];
        let has_failed = machine.call(routine, &arguments, Some(&mut watch)).is_err();
        if has_failed || path.len() > PATH_LIMIT {
            return Ok(None);
        }
        paths.push(path);
    }
    Ok(Some(paths))
}

/// Here `Value::Base` and `Value::SecondBase` still stand for whole addresses.
struct Replay {
    registers: [Option<Contents>; 32],
    stack: HashMap<u32, Option<Contents>>,
    code: Code,
    data: Range<u32>,
    is_load: bool,
}

impl Replay {
    fn new(data: Range<u32>, access: Op) -> Self {
        let is_load = access.format() == Format::Indexed;
        let mut registers = [None; 32];
        let known = [
            (Register::ZERO, Value::Fixed(Register::ZERO.into())),
            (Register::GP, Value::Fixed(Register::GP.into())),
            (Register::A0, Value::Base),
            (Register::A2, Value::SecondBase),
        ];
        for (register, value) in
            known.into_iter().chain((!is_load).then_some((Register::A1, Value::Data)))
        {
            registers[register.index()] = Some(Contents::Value(value));
        }
        Self { registers, stack: HashMap::new(), code: Code::new(), data, is_load }
    }

    fn run(mut self, path: &[Executed]) -> Option<(Code, Option<Value>)> {
        for executed in path {
            let contents = self.step(executed)?;
            if let Some(register) = executed.instruction.writes() {
                self.registers[register.index()] = contents;
            }
        }
        let result = if self.is_load { Some(self.value(Register::A0)?) } else { None };
        Some((self.code, result))
    }

    /// The contents of the instruction's result; the outer `None` gives up.
    fn step(&mut self, executed: &Executed) -> Option<Option<Contents>> {
        let Instruction { op, rs1, rs2, imm, .. } = executed.instruction;
        let (first, second) = (self.registers[rs1.index()], self.registers[rs2.index()]);
        Some(match (op, executed.place, first) {
            (Op::Sw | Op::Sd, Some(Place::Stack(slot)), None) => {
                self.stack.insert(slot, second).and(None)
            }
            (Op::Lw | Op::Ld, Some(Place::Stack(slot)), None) => *self.stack.get(&slot)?,
            // A jump's target must be fixed: a call, or a return.
            (_, Some(Place::Stack(_)), _) | (Op::Jalr, _, Some(Contents::Value(_))) => return None,
            (Op::Jal | Op::Jalr, ..) => None,
            (Op::Auipc, ..) => Some(Contents::Address(executed.pc.wrapping_add_signed(imm))),
            (Op::Addi, _, Some(Contents::Address(address))) => {
                Some(Contents::Address(address.wrapping_add_signed(imm)))
            }
            (Op::Addi, ..) if imm == 0 || first.is_none() => first,
            (Op::Add, ..) if rs1 == Register::ZERO => second,
            _ => self.copy(executed)?.map(Contents::Value),
        })
    }

    fn copy(&mut self, executed: &Executed) -> Option<Option<Value>> {
        let Instruction { op, rs1, rs2, imm, .. } = executed.instruction;
        let format = op.format();
        let (role, mut immediate) = match format {
            Format::Branch => (Role::Check, 0),
            _ if is_movable(op) => (Role::Compute, imm),
            _ => return None,
        };
        let first = match self.registers[rs1.index()] {
            _ if !format.has_rs1() => None,
            Some(Contents::Address(address)) if op.memory().is_some() => {
                let (anchor, offset) = self.near(address.wrapping_add_signed(imm))?;
                immediate = offset;
                Some(anchor)
            }
            _ => Some(self.value(rs1)?),
        };
        let second = if format.has_rs2() { Some(self.value(rs2)?) } else { None };
        let op = if executed.is_taken() { op.opposite_branch()? } else { op };
        Some(append(&mut self.code, role, op, [first, second], immediate))
    }

    fn value(&mut self, register: Register) -> Option<Value> {
        match self.registers[register.index()]? {
            Contents::Value(value) => Some(value),
            Contents::Address(address) => self.anchor(address),
        }
    }

    /// Only the runtime's data has the same shape in every program.
    fn anchor(&mut self, address: u32) -> Option<Value> {
        let offset = self.data.contains(&address).then(|| (address - self.data.start) as i32)?;
        append(&mut self.code, Role::Anchor, Op::Addi, [None; 2], offset)
    }

    /// An anchor, and an offset from it.
    fn near(&mut self, address: u32) -> Option<(Value, i32)> {
        let offset = address.wrapping_sub(self.data.start) as i32;
        let anchors = self.code.iter().filter(|(role, _)| *role == Role::Anchor);
        let mut within_reach = anchors.filter_map(|(_, anchor)| {
            Some((anchor.result?, offset.checked_sub(anchor.immediate)?))
        });
        within_reach
            .find(|&(_, rest)| RiscV::offset_fits(rest))
            .or_else(|| Some((self.anchor(address)?, 0)))
    }
}

/// Whether it means the same anywhere, in any integer registers.
pub fn is_movable(op: Op) -> bool {
    let is_plain = matches!(
        op.format(),
        Format::Registers
            | Format::Immediate
            | Format::Shift
            | Format::Upper
            | Format::Indexed
            | Format::Store
    );
    is_plain && !matches!(op, Op::Auipc | Op::Jalr) && op.float_operands() == [false; 3]
}
