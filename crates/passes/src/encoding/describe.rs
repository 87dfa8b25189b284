//! A machine function in the weaver's terms.

use super::names::Names;
use super::reach::{self, Classified, Target};
use memloom_codec::Encoding;
use memloom_llvm::machine::{self, NewOperand, Operand};
use memloom_records::Origin;
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_weaver::{Access, Block, Effect, Function, Immediate, Reach, RegisterSet, Step};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

/// Where a load's or a store's offset is among its operands.
pub const OFFSET_OPERAND: usize = 2;

pub struct Described<'a> {
    pub code: Function<Op>,
    pub blocks: Vec<machine::Block<'a>>,
    /// By step.
    pub instructions: Vec<machine::Instruction<'a>>,
    pub accesses: HashMap<usize, Classified<'a>>,
    /// By step: the registers that are dead behind a piece of inline assembly.
    pub inline_assembly: HashMap<usize, RegisterSet>,
    is_for_codec: bool,
    plain_constants: bool,
    hides_device_pointer: bool,
}

/// Also makes two small changes that the description relies on. `None` after
/// reporting an error.
pub fn describe<'a>(
    function: &'a machine::Function,
    names: &Names,
    encoding: Option<&Encoding>,
) -> Option<Described<'a>> {
    let blocks = function.blocks();
    let numbers: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
    let mut unseen: HashSet<_> = function.jump_table_targets().into_iter().collect();
    let reserved = names.select(|register| function.is_reserved(register));
    let hides_device_pointer = reach::hides_device_pointer(function);
    let copies_with_devices =
        LazyCell::new(|| hides_device_pointer || reach::copies_with_devices(function.ir()));
    let has_choices = function.is_optimised() && blocks.len() > 1;
    let frequencies = if has_choices { function.block_frequencies() } else { Vec::new() };
    let mut described = Described {
        code: Function {
            blocks: Vec::with_capacity(blocks.len()),
            steps: Vec::new(),
            scratch: RegisterSet::ALL - reserved,
            last_resort: RegisterSet::NONE,
        },
        blocks: blocks.clone(),
        instructions: Vec::new(),
        accesses: HashMap::new(),
        inline_assembly: HashMap::new(),
        is_for_codec: encoding.is_some(),
        plain_constants: encoding.is_some_and(|it| it.settings.plain_constants),
        hides_device_pointer,
    };
    let mut open_ended = Vec::new();
    for (index, &block) in blocks.iter().enumerate() {
        let (successors, next) = (block.successors(), blocks.get(index + 1));
        let mut instructions = block.instructions();
        instructions.retain(|instruction| !instruction.facts().is_meta);
        let last = instructions.last().map(|instruction| instruction.facts());
        // LLVM also calls the call of an outlined function a barrier.
        let mut falls_through = !last.is_some_and(|last| last.is_barrier && last.is_terminator);
        if falls_through && !next.is_some_and(|next| successors.contains(next)) {
            if last.is_some_and(|last| last.is_inline_assembly) {
                unseen.extend(next);
                open_ended.push(index);
            } else {
                // Only the compiler knows that control ends here. Say so in the code, for the link.
                let (unimp, like) = (names.opcode(Op::Unimp), instructions.last().copied());
                if like.is_none_or(|last| last.opcode() != unimp) {
                    instructions.push(block.insert(None, unimp, &[], like));
                }
                falls_through = false;
            }
        }
        let live_out = names.set(block.live_out());
        let first = described.instructions.len();
        for instruction in instructions {
            if instruction.facts().is_call && encoding.is_some() {
                redirect_copy(instruction, &copies_with_devices);
            }
            let step = described.step(function, names, instruction, &numbers, live_out);
            let step = step.map_err(|message| function.error(Some(instruction), &message)).ok()?;
            described.code.steps.push(step);
            described.instructions.push(instruction);
        }
        described.code.blocks.push(Block {
            steps: first..described.instructions.len(),
            successors: successors.iter().map(|successor| numbers[successor]).collect(),
            live_out,
            frequency: frequencies.get(index).map(|&frequency| frequency as f32),
            entered_unseen: block.is_entered_indirectly() || unseen.contains(&block),
            falls_through,
        });
    }
    described.complete_liveness();
    described.respect_callers(function, names);
    described.find_dead_behind_inline_assembly(&open_ended);
    Some(described)
}

fn redirect_copy(call: machine::Instruction, is_needed: &LazyCell<bool, impl FnOnce() -> bool>) {
    let (name, flag) = match call.operands().first() {
        Some(&Operand::Name(name, flag)) => (name.to_owned(), flag),
        Some(&Operand::Global(callee, flag)) => (callee.name(), flag),
        _ => return,
    };
    let name = name.strip_suffix(memloom_plan::context::INNER_SUFFIX).unwrap_or(&name);
    if reach::COPYING_ROUTINES.contains(&name) && **is_needed {
        let name = &format!("{}{name}", reach::RANGE_CHECKED_PREFIX);
        call.retarget(0, NewOperand::Symbol { name, plus: 0, flag });
    }
}

impl<'a> Described<'a> {
    fn step(
        &mut self,
        function: &'a machine::Function,
        names: &Names,
        instruction: machine::Instruction<'a>,
        numbers: &HashMap<machine::Block, usize>,
        live_out: RegisterSet,
    ) -> Result<Step<Op>, String> {
        let (facts, operands) = (instruction.facts(), instruction.operands());
        let (mut reads, mut writes) = (RegisterSet::NONE, RegisterSet::NONE);
        let (mut target, mut follows_convention) = (None, false);
        for operand in &operands {
            match *operand {
                Operand::Register { register, is_definition: true } => {
                    writes |= names.overlapped(register)
                }
                Operand::Register { register, .. } => reads |= names.overlapped(register),
                Operand::Clobbers(mask) => {
                    writes |= names.select(|register| mask.contains(register)) & self.code.scratch;
                    follows_convention = true;
                }
                Operand::Block(block) => target = Some(numbers[&block]),
                _ => {}
            }
        }
        if self.is_for_codec
            && (reads | writes).contains(Register::GP.into())
            && !facts.is_inline_assembly
        {
            return Err("this code uses the register gp, which encoded memory needs".to_owned());
        }
        let op = names.op(instruction.opcode());
        let is_push_or_pop = op.is_some_and(|(op, _)| op.memory() == Some(Memory::Stack));
        let op = op.filter(|_| !is_push_or_pop);
        let is_empty_assembly =
            matches!(operands[..], [Operand::Name(text, _), ..] if text.trim().is_empty());
        let index = self.instructions.len();
        let effect = match op {
            None if is_push_or_pop && !self.is_for_codec => {
                reads |= saved_by_prologues() | live_out;
                let (target, origin) = (Target::Protected, Origin::Frame);
                self.accesses.insert(index, Classified { target, origin, is_ordered: false });
                Effect::Other
            }
            Some((op, ordering)) if op.memory().is_some() => {
                let mut access = access(op, ordering, &operands, names).ok_or_else(|| {
                    format!("internal error: unexpected operands of `{}`", op.mnemonic())
                })?;
                let on_stack = access.instruction.sources[0] == Some(Register::SP.into());
                let classified = reach::classify(
                    function,
                    instruction,
                    on_stack,
                    op.format() == Format::Store,
                    self.plain_constants,
                );
                (access.reach, access.indivisible) =
                    (classified.target.reach(), classified.is_ordered);
                if self.hides_device_pointer && access.reach == Reach::Object {
                    access.reach = Reach::Anything;
                }
                self.accesses.insert(index, classified);
                if facts.sets_up_frame {
                    // Unwind information learns of the saves only behind the last of them.
                    reads |= saved_by_prologues();
                }
                Effect::Access(access)
            }
            Some((Op::Addi, _)) => {
                match (
                    register_at(&operands, 0, names),
                    register_at(&operands, 1, names),
                    operands[2],
                ) {
                    (Some(to), Some(from), Operand::Number(plus)) if to != Register::ZERO => {
                        Effect::Copy { to: to.into(), from: from.into(), plus: plus as i32 }
                    }
                    _ => Effect::Other,
                }
            }
            // The audit takes whatever follows a trap for a new entry.
            Some((Op::Unimp, _)) => Effect::Call { clobbers: RegisterSet::ALL },
            _ if facts.is_inline_assembly && is_empty_assembly => Effect::Other,
            _ if facts.is_inline_assembly => {
                self.inline_assembly.insert(index, RegisterSet::NONE);
                if target.is_some() {
                    reads |= live_out - writes;
                }
                Effect::Call { clobbers: RegisterSet::ALL }
            }
            _ if facts.is_terminator && !facts.touches_memory => {
                let is_short = instruction.opcode() == names.short_jump
                    || op.is_some_and(|(op, _)| op.format() == Format::Branch);
                Effect::Jump { target: target.filter(|_| is_short) }
            }
            _ if facts.is_call && follows_convention => {
                // The audit sees only the bytes, and so assumes the standard convention.
                Effect::Call {
                    clobbers: Register::all().filter(|each| each.is_caller_saved()).collect(),
                }
            }
            _ if facts.is_call => {
                if facts.sets_up_frame {
                    // The routine that saves registers reads them without saying so.
                    reads |= saved_by_prologues();
                }
                Effect::Call { clobbers: RegisterSet::ALL }
            }
            // Otherwise the link refuses what it does not know.
            None if facts.touches_memory && self.is_for_codec => {
                return Err(format!(
                    "encoded memory does not support the instruction `{}` yet; remove the extension that has it",
                    instruction.opcode_name().to_lowercase()
                ));
            }
            _ => Effect::Other,
        };
        let least = if target.is_some() { 8 } else { 4 };
        Ok(Step {
            reads,
            writes,
            known_dead: RegisterSet::NONE,
            effect,
            bytes: instruction.bytes().max(least),
        })
    }

    /// LLVM's lists of live registers can be short: the blocks of an LR/SC loop lack those that
    /// only pass through it. So whatever a successor reads counts as well.
    fn complete_liveness(&mut self) {
        let Function { blocks, steps, .. } = &mut self.code;
        let mut live_in = vec![RegisterSet::NONE; blocks.len()];
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (index, block) in blocks.iter_mut().enumerate().rev() {
                block.live_out |=
                    block.successors.iter().map(|&next| live_in[next]).collect::<RegisterSet>();
                let own = steps[block.steps.clone()].iter();
                let live =
                    own.rfold(block.live_out, |live, step| (live - step.writes) | step.reads);
                has_grown |= std::mem::replace(&mut live_in[index], live) != live;
            }
        }
    }

    /// Some callers keep values where the calling convention would not let them.
    fn respect_callers(&mut self, function: &machine::Function, names: &Names) {
        let written: RegisterSet = self.code.steps.iter().map(|step| step.writes).collect();
        if function.is_outlined() {
            // What is live into it is all that any of its callers has live there.
            let live_in = self.blocks.first().map(|block| names.set(block.live_in()));
            self.code.scratch = self.code.scratch - live_in.unwrap_or_default() - written;
        } else if function.callers_know_its_registers() {
            self.code.scratch = self.code.scratch & written;
        }
    }

    /// Behind the assembly that ends an open-ended block lies unrelated code, where nothing is known.
    fn find_dead_behind_inline_assembly(&mut self, open_ended: &[usize]) {
        if self.inline_assembly.is_empty() {
            return;
        }
        for (index, block) in self.code.blocks.iter().enumerate() {
            let mut live =
                if open_ended.contains(&index) { RegisterSet::ALL } else { block.live_out };
            for (at, step) in block.steps.clone().zip(&self.code.steps[block.steps.clone()]).rev() {
                self.inline_assembly.entry(at).and_modify(|dead| *dead = self.code.scratch - live);
                live = (live - step.writes) | step.reads;
            }
        }
    }
}

fn saved_by_prologues() -> RegisterSet {
    let is_saved = |each: &Register| !each.is_caller_saved() || *each == Register::RA;
    Register::all().filter(is_saved).collect()
}

fn register_at(operands: &[Operand], index: usize, names: &Names) -> Option<Register> {
    let Operand::Register { register, .. } = *operands.get(index)? else { return None };
    names.number(register)
}

fn access(op: Op, ordering: i32, operands: &[Operand], names: &Names) -> Option<Access<Op>> {
    let register = |index| register_at(operands, index, names);
    let (rd, rs1, rs2) = match op.format() {
        Format::Store => (Register::ZERO, register(1)?, register(0)?),
        Format::Atomic => (register(0)?, register(2)?, register(1)?),
        _ => (register(0)?, register(1)?, Register::ZERO),
    };
    // The linker may replace the base under an offset from `tp`, or under one near address zero.
    let (immediate, offset_is_portable) = match operands.get(OFFSET_OPERAND) {
        _ if matches!(op.format(), Format::Atomic | Format::Reserve) => {
            (Immediate::Number(ordering), true)
        }
        Some(&Operand::Number(offset)) => (Immediate::Number(offset as i32), true),
        Some(&Operand::Global(global, _)) if global.may_be_null() => {
            (Immediate::AccessOffset, false)
        }
        Some(&(Operand::Global(_, flag) | Operand::Name(_, flag) | Operand::Other(flag))) => {
            (Immediate::AccessOffset, flag == names.low || flag == names.relative_low)
        }
        _ => return None,
    };
    let instruction = Instruction::new(op, rd, rs1, rs2, 0).symbolic(immediate);
    Some(Access { instruction, offset_is_portable, reach: Reach::Anything, indivisible: true })
}
