//! After optimisation: has the compiler make the code that suits dear memory.
//!
//! An encoded load is at least three instructions and a store two, and each new base takes one more.

use super::prepare::{FEATURES, add_features};
use memloom_llvm::ir::{Function, InnerLoop, Module, Opcode, Unrolling, Value};
use memloom_plan::Plan;

/// The scheduler would gather loads and start them early, to hide a latency that their checks wait
/// for anyway. That fills the registers, and each spill is an encoded access.
const SCHEDULE_FOR_REGISTERS: &str = "+disable-latency-sched-heuristic,\
    +disable-misched-load-clustering,+disable-misched-store-clustering";

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

pub fn run(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let is_for_size = plan.encoding.as_ref().is_some_and(|encoding| encoding.settings.shares_routines);
    let is_optimised = |function: &Function| {
        !function.is_declaration()
            && !["optnone", "naked"].into_iter().any(|name| function.has_attribute(name))
    };
    let mut for_speed = Vec::new();
    for function in module.functions().filter(is_optimised) {
        add_features(function, SCHEDULE_FOR_REGISTERS);
        // libgcc's prologues and epilogues know nothing of registers that have another purpose.
        let reserves = function.text_attribute(FEATURES).is_some_and(|it| it.contains("+reserve-"));
        if is_for_size && !reserves && !plan.has_features() {
            add_features(function, "+save-restore");
        }
        if !is_for_size && !function.has_attribute("optsize") && !function.has_attribute("cold") {
            for_speed.push(function.value().name());
        }
    }
    for_speed.iter().try_for_each(|name| module.unroll_partly(name, choose_unrolling))
}

/// A pointer that walks through memory takes an addition and a second address in each round. In an
/// unrolled loop the copies share both, and differ in their offsets.
fn choose_unrolling(inner: &InnerLoop) -> Unrolling {
    let longest = knob("K_LONG", 48);
    let (mut length, mut accesses) = (0, Vec::new());
    for instruction in inner.instructions() {
        length += match instruction.opcode() {
            _ if instruction.is_volatile() || instruction.is_atomic() => longest + 1,
            Some(Opcode::LLVMLoad) => 3,
            Some(Opcode::LLVMStore) => 2,
            Some(Opcode::LLVMCall) if is_instruction(instruction) => 3,
            Some(Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr) => longest + 1,
            Some(Opcode::LLVMSwitch) => instruction.operands().len(),
            Some(Opcode::LLVMSelect) => 2,
            Some(
                Opcode::LLVMPHI
                | Opcode::LLVMICmp
                | Opcode::LLVMZExt
                | Opcode::LLVMSExt
                | Opcode::LLVMTrunc
                | Opcode::LLVMFreeze,
            ) => 0,
            _ => 1,
        };
        if length > longest {
            return Unrolling::default();
        }
        if matches!(instruction.opcode(), Some(Opcode::LLVMLoad | Opcode::LLVMStore)) {
            accesses.push(instruction);
        }
    }
    let mut walkers: Vec<Value> = Vec::new();
    for access in accesses {
        let is_near = |distance: i64| distance.abs() < 512;
        if inner.stride(access).is_some_and(is_near)
            && !walkers.iter().any(|&other| inner.distance(access, other).is_some_and(is_near))
        {
            walkers.push(access);
        }
    }
    let rounds = inner.rounds();
    let has_remainder_loop = rounds.are_counted && knob("K_RT", 1) == 1;
    let saving = (2 * walkers.len() + usize::from(has_remainder_loop)).saturating_sub(usize::from(!has_remainder_loop) * knob("K_EXIT", 0));
    if walkers.is_empty() || saving * knob("K_RATIO", 6) < length || (1..8).contains(&rounds.most) {
        return Unrolling::default();
    }
    let copies = if 2 * length <= longest { knob("K_COPIES", 4) as u32 } else { 2 };
    Unrolling { copies, has_remainder_loop: has_remainder_loop && !rounds.divisor.is_multiple_of(copies) }
}

/// Whether the call is to an intrinsic that stands for a little arithmetic.
fn is_instruction(call: Value) -> bool {
    !call.touches_memory() && call.callee().is_some_and(|callee| callee.name().starts_with("llvm."))
}
