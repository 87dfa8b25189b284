//! Unrolls the loops in which that saves most, as far as a function may grow.
//!
//! A pointer that walks through memory takes an addition and a second address in each round. In an
//! unrolled loop the copies share both, and differ only in their offsets. Lengths are estimates of
//! woven instructions.

use memloom_llvm::ir::{InnerLoop, Module, Opcode, Unrolling, Value};

/// A body of up to half this length gets four copies, and any other two.
const LONGEST_BODY: usize = 48;
/// A round must save one instruction in this many.
const LEAST_SAVING: usize = 6;
/// Loops that are known to end sooner gain too little.
const FEWEST_ROUNDS: u32 = 8;
/// A function may grow by this much, and by one instruction for each of so many that it has.
const ROOM: usize = 100;
const LENGTH_PER_ROOM: usize = 50;
/// Offsets must stay within an instruction's reach.
const FURTHEST_STEP: i64 = 512;

struct Candidate {
    position: usize,
    unrolling: Unrolling,
    growth: usize,
    /// What it saves for each instruction that it adds, if each loop around it runs eight times.
    merit: f32,
}

pub fn run(module: &mut Module, name: &str) -> Result<(), String> {
    let (mut candidates, mut positions) = (Vec::new(), 0..);
    module.unroll_partly(name, &mut |inner| {
        candidates.extend(positions.next().and_then(|position| candidate(inner, position)));
        Unrolling::default()
    })?;
    let Some(function) = module.function(name).filter(|_| !candidates.is_empty()) else {
        return Ok(());
    };
    let length: usize = function.instructions().map(|each| length(each).unwrap_or(4)).sum();
    let mut room = ROOM + length / LENGTH_PER_ROOM;
    candidates.sort_by(|a, b| b.merit.total_cmp(&a.merit));
    let mut chosen = vec![Unrolling::default(); positions.start];
    for candidate in candidates {
        if let Some(rest) = room.checked_sub(candidate.growth) {
            (room, chosen[candidate.position]) = (rest, candidate.unrolling);
        }
    }
    let mut chosen = chosen.into_iter();
    module.unroll_partly(name, &mut |_| chosen.next().unwrap_or_default())
}

fn candidate(inner: &InnerLoop, position: usize) -> Option<Candidate> {
    let length = inner.instructions().try_fold(0, |sum, instruction| {
        Some(sum + length(instruction)?).filter(|&sum| sum <= LONGEST_BODY)
    })?;
    let is_near = |distance: i64| distance.abs() < FURTHEST_STEP;
    let mut walkers: Vec<Value> = Vec::new();
    for access in inner.instructions().filter(|&each| inner.stride(each).is_some_and(is_near)) {
        if !walkers.iter().any(|&other| inner.distance(access, other).is_some_and(is_near)) {
            walkers.push(access);
        }
    }
    let rounds = (!walkers.is_empty()).then(|| inner.rounds())?;
    // Unless the rounds are counted, each copy keeps its branch, and perhaps a counter.
    let saving = if rounds.are_counted { 2 * walkers.len() + 1 } else { 2 * walkers.len() - 1 };
    if saving * LEAST_SAVING < length || (1..FEWEST_ROUNDS).contains(&rounds.most) {
        return None;
    }
    let copies = if 2 * length <= LONGEST_BODY { 4 } else { 2 };
    let has_remainder_loop = rounds.are_counted && !rounds.divisor.is_multiple_of(copies);
    let growth = length * (copies as usize - usize::from(!has_remainder_loop));
    let merit = saving as f32 * 8f32.powi(inner.depth as i32) / growth as f32;
    Some(Candidate { position, unrolling: Unrolling { copies, has_remainder_loop }, growth, merit })
}

/// `None` for what takes so long, or keeps so many second addresses from being shared, that
/// unrolling gains nothing.
fn length(instruction: Value) -> Option<usize> {
    use Opcode::*;
    let is_arithmetic = || {
        let is_intrinsic = instruction.callee().is_some_and(|it| it.name().starts_with("llvm."));
        is_intrinsic && !instruction.touches_memory()
    };
    Some(match instruction.opcode()? {
        _ if instruction.is_volatile() || instruction.is_atomic() => return None,
        LLVMCall if is_arithmetic() => 3,
        LLVMCall | LLVMInvoke | LLVMCallBr => return None,
        LLVMLoad => 3,
        LLVMStore | LLVMSelect => 2,
        LLVMSwitch => instruction.operands().len(),
        LLVMPHI | LLVMICmp | LLVMZExt | LLVMSExt | LLVMTrunc | LLVMFreeze => 0,
        _ => 1,
    })
}
