//! Turns the markers into copies to and from the registers, right after instruction selection.
//!
//! A call and its marker share a location that nothing else has, and so do the calls that the back
//! end has made from the same instruction. Blocks may have been split between the two, so a call
//! takes the nearest such marker that dominates it.

use super::routes::Route;
use super::{Named, Registers, marker};
use memloom_llvm::ir::{self, Kind};
use memloom_llvm::machine::{
    Block, Function, Instruction, NewOperand, Opcode, Operand, Provenance, Register,
};
use memloom_plan::Platform;
use memloom_plan::context::INNER_SUFFIX;
use rustc_hash::FxHashMap;

/// What an attribute puts at a function's start, where it overwrites the temporary registers.
const EARLY_CALLS: [(&str, &str); 2] =
    [("split-stack", "-fsplit-stack"), ("fentry-call", "-mfentry")];

#[derive(Default)]
struct Found<'a> {
    markers: Vec<Instruction<'a>>,
    received: Option<Register>,
    /// With their markers.
    calls: Vec<(Instruction<'a>, Option<Instruction<'a>>)>,
}

pub fn pass(function: &Function, registers: &Registers) -> Result<(), String> {
    let Some(&entry) = function.blocks().first() else { return Ok(()) };
    let found = find(function);
    if found.markers.is_empty() && found.calls.is_empty() {
        return Ok(());
    }
    let class = match registers.platform {
        Platform::BareRiscV(_) => "GPR",
        Platform::LinuxX86_64 => "GR64",
        Platform::LinuxAArch64 => "GPR64",
    };
    let missing = || "internal error: LLVM lacks an opcode or a register class".to_owned();
    let copy = function.opcode("COPY").ok_or_else(missing)?;
    let class = function.register_class(class).ok_or_else(missing)?;
    let received = found.received.unwrap_or_else(|| function.new_register(class));

    for &(call, marker) in &found.calls {
        let operands = marker.map(virtual_registers).unwrap_or_default();
        let value = operands.first().copied().unwrap_or(received);
        if let Err(refusal) = hand_over(call, value, operands.get(1).copied(), registers, copy) {
            function.error(Some(call), &refusal);
        }
    }
    let marked = found.markers.iter().copied().flat_map(virtual_registers).collect();
    found.markers.into_iter().for_each(Instruction::remove);
    remove_unused(function, marked);

    let is_receiving = !function.readers(received).is_empty();
    if is_receiving {
        receive(function, entry, received, registers, copy)?;
    } else {
        function.forget_in_debug_information(received);
    }
    let is_reserved = |each: &Named| function.is_reserved(each.register);
    match registers.all().into_iter().find(is_reserved) {
        Some(Named { name, .. }) if is_receiving || !found.calls.is_empty() => Err(format!(
            "the context needs the register {name}, which this function keeps for itself: by -ffixed-{name}, or as the base of a frame that is both over-aligned and of variable size; name another context register"
        )),
        _ => Ok(()),
    }
}

fn virtual_registers(instruction: Instruction) -> Vec<Register> {
    let registers = instruction.operands().into_iter().filter_map(Operand::register);
    registers.filter(|register| register.is_virtual()).collect()
}

fn marker_text<'a>(instruction: Instruction<'a>) -> Option<&'a str> {
    let markers = [marker::RECEIVED, marker::CALL, marker::OTHERWISE];
    instruction.assembly().filter(|text| markers.contains(text))
}

/// Not those with a convention of their own, such as for thread-local variables.
fn is_ordinary_call(instruction: Instruction) -> bool {
    let facts = instruction.facts();
    let has_mask = || instruction.operands().iter().any(|it| matches!(it, Operand::Clobbers(_)));
    facts.is_call && (facts.is_return || has_mask())
}

fn find(function: &Function) -> Found<'_> {
    enum Step<'a> {
        Enter(Block<'a>),
        Restore(Provenance, Option<Instruction<'a>>),
    }
    let mut children: FxHashMap<Option<Block>, Vec<Block>> = FxHashMap::default();
    for (block, parent) in function.blocks().into_iter().zip(function.immediate_dominators()) {
        children.entry(parent).or_default().push(block);
    }
    let mut below = |parent| children.remove(&parent).into_iter().flatten().map(Step::Enter);
    let mut found = Found::default();
    // Only a profiler's call can come before it.
    let mut otherwise = None;
    let mut nearest: FxHashMap<Provenance, Option<Instruction>> = FxHashMap::default();
    let mut work: Vec<Step> = below(None).collect();
    while let Some(step) = work.pop() {
        let block = match step {
            Step::Enter(block) => block,
            Step::Restore(provenance, earlier) => {
                nearest.insert(provenance, earlier);
                continue;
            }
        };
        for instruction in block.instructions() {
            let provenance = instruction.provenance();
            let text = marker_text(instruction);
            found.markers.extend(text.map(|_| instruction));
            match text {
                Some(marker::RECEIVED) => found.received = virtual_registers(instruction).pop(),
                Some(marker::OTHERWISE) => otherwise = Some(instruction),
                Some(_) => {
                    let earlier = nearest.insert(provenance, Some(instruction));
                    work.push(Step::Restore(provenance, earlier.flatten()));
                }
                None if is_ordinary_call(instruction) => {
                    let own = nearest.get(&provenance).copied().flatten();
                    found.calls.push((instruction, own.or(otherwise)));
                }
                None => {}
            }
        }
        work.extend(below(Some(block)));
    }
    found
}

fn hand_over(
    call: Instruction,
    value: Register,
    token: Option<Register>,
    registers: &Registers,
    copy: Opcode,
) -> Result<(), String> {
    let (function, operands) = (call.function(), call.operands());
    let is_argument = |wanted: Named| {
        operands.iter().any(|operand| match *operand {
            Operand::Register { register, is_definition: false } => {
                function.registers_overlap(register, wanted.register)
            }
            _ => false,
        })
    };
    let set = |Named { register, .. }, from: Register| {
        let operands = [NewOperand::Definition(register), NewOperand::Use(from)];
        call.block().map(|block| block.insert(Some(call), copy, &operands, Some(call)));
        function.forget_last_uses(from);
        call.add_operand(NewOperand::ImplicitUse(register));
    };
    if is_argument(registers.context) {
        return Err(format!(
            "this call needs the register {} for an argument or for its target; name another context register",
            registers.context.name
        ));
    }
    set(registers.context, value);

    let callee = match operands[0] {
        Operand::Global(global, flag) => match global.kind() {
            Kind::Function(callee) => Some((global.name(), Route::of(callee), flag)),
            _ => Some((global.name(), Route::Token, flag)),
        },
        Operand::Name(name, flag) => {
            let of_name = |module: &ir::Module| module.function(name).map(Route::of);
            Some((name.to_owned(), function.ir().in_module(of_name).unwrap_or(Route::Stub), flag))
        }
        _ => None,
    };
    let keeps_token = operands.iter().any(|operand| {
        matches!(operand, Operand::Clobbers(mask) if !mask.contains(registers.token.register))
    });
    let has_free_token = !is_argument(registers.token) && !keeps_token;
    match (callee, token) {
        (Some((_, Route::Stub, _)), _) if !has_free_token => {}
        (Some((name, Route::Inner | Route::Stub, flag)), _) => {
            call.retarget(0, NewOperand::Symbol { name: &(name + INNER_SUFFIX), plus: 0, flag });
        }
        (Some((_, Route::Token, _)) | None, Some(token)) if has_free_token => {
            set(registers.token, token);
        }
        (None, None) => {
            return Err("the context cannot reach a function that is named here but called through a register, as under -mcmodel=large".to_owned());
        }
        _ => {}
    }
    Ok(())
}

/// Removes the definitions of those that nothing reads, with all that only they needed.
pub fn remove_unused(function: &Function, mut work: Vec<Register>) {
    while let Some(register) = work.pop() {
        if let Some(dead) = function.definition(register).filter(|each| each.is_dead()) {
            work.extend(virtual_registers(dead));
            function.forget_in_debug_information(register);
            dead.remove();
        }
    }
}

fn receive<'a>(
    function: &'a Function,
    entry: Block<'a>,
    received: Register,
    registers: &Registers,
    copy: Opcode,
) -> Result<(), String> {
    let ir = function.ir();
    if let Some((_, option)) = EARLY_CALLS.iter().find(|(it, _)| ir.text_attribute(it).is_some()) {
        return Err(format!("the context cannot be combined with {option}"));
    }
    if function.callers_know_its_registers() {
        return Err("the context cannot be combined with -enable-ipra".to_owned());
    }
    let arguments = entry.live_in();
    if let Some(taken) = registers.all().iter().find(|each| {
        arguments.iter().any(|&argument| function.registers_overlap(argument, each.register))
    }) {
        return Err(format!(
            "the context needs the register {}, in which this function gets an argument; name another context register",
            taken.name
        ));
    }
    let carrier = registers.carrier.register;
    entry.add_live_in(carrier);
    let operands = [NewOperand::Definition(received), NewOperand::Use(carrier)];
    entry.insert(entry.instructions().first().copied(), copy, &operands, None);
    Ok(())
}
