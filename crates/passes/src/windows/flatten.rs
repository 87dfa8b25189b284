//! Inlines and unrolls a window function until every access to its windows has a known place.
//!
//! The steps are the same at every level of optimisation, and ask no cost model. They touch only the
//! calls and loops that an unresolved access depends on, so other loops stay loops.

use super::places::{Access, Places, alternatives};
use super::refusal::{self, Cause, Problem};
use super::roots::Roots;
use super::{closure, named, run_passes};
use memloom_llvm::ir::{Function, Kind, Linkage, Module, Opcode, Predicate, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::HashSet;

/// None of these makes a constant offset variable, or a `memset` of stores.
const SIMPLIFY: &str = "lower-expect,sroa<modify-cfg>,early-cse,sccp,instsimplify,\
    lower-constant-intrinsics,simplifycfg,adce,loop-simplify,lcssa";
const MOST_INSTRUCTIONS: usize = 200_000;
const MOST_RECURSIVE_CALLS: usize = 256;

#[derive(Clone, Copy)]
pub enum Limit {
    Size,
    Recursion,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Size => write!(
                out,
                "inlining and unrolling stop where a function would pass {MOST_INSTRUCTIONS} instructions"
            ),
            Self::Recursion => write!(
                out,
                "inlining stops after {MOST_RECURSIVE_CALLS} recursive calls; a function whose parameter has ML_WINDOW may recurse freely"
            ),
        }
    }
}

enum Step {
    Inline(HashSet<usize>),
    Unroll(Vec<usize>),
}

struct Flattening<'a> {
    roots: &'a Roots<'a>,
    helpers: &'a mut Vec<String>,
    is_recursive: FxHashMap<String, bool>,
    recursive_calls: usize,
    limit: Option<Limit>,
}

/// False after reporting an error. The names of the functions that it inlines go to `helpers`.
pub fn run(
    module: &mut Module,
    name: &str,
    roots: &Roots,
    helpers: &mut Vec<String>,
) -> Result<bool, String> {
    let is_recursive = FxHashMap::default();
    let mut state = Flattening { roots, helpers, is_recursive, recursive_calls: 0, limit: None };
    let mut is_stuck = false;
    loop {
        let mut size = usize::MAX;
        loop {
            forward_results(named(module, name));
            invert_comparisons(module, named(module, name));
            run_passes(module, name, SIMPLIFY)?;
            let smaller = named(module, name).instructions().count();
            if std::mem::replace(&mut size, smaller) <= smaller {
                break;
            }
        }
        let function = named(module, name);
        let problems = Places::of(module, function, roots).problems;
        if problems.is_empty() {
            return Ok(true);
        }
        let room = MOST_INSTRUCTIONS.saturating_sub(function.instructions().count());
        let step = if is_stuck { None } else { state.next_step(function, &problems, room) };
        is_stuck = !match step {
            Some(Step::Inline(calls)) => module.inline_calls_at(name, &calls),
            Some(Step::Unroll(loops)) => module.unroll_loops_at(name, &loops),
            None => {
                refusal::report(problems.iter().map(|it| (it.at, it.message(roots, state.limit))));
                return Ok(false);
            }
        };
    }
}

/// `memcpy`, `memmove` and `memset` return their first argument, where they are functions.
fn forward_results(function: Function) {
    for call in function.instructions().filter(|it| it.type_of().is_pointer()) {
        if let Some(Access::Copy { to, .. } | Access::Fill { to, .. }) = Access::of(call) {
            call.replace_uses_with(to);
        }
    }
}

/// LLVM finds no bound for a loop whose condition is a negation, as that of an iterator often is.
fn invert_comparisons<'a>(module: &'a Module, function: Function<'a>) {
    use Predicate::*;
    const OPPOSITES: [[Predicate; 2]; 5] = [
        [LLVMIntEQ, LLVMIntNE],
        [LLVMIntULT, LLVMIntUGE],
        [LLVMIntUGT, LLVMIntULE],
        [LLVMIntSLT, LLVMIntSGE],
        [LLVMIntSGT, LLVMIntSLE],
    ];
    let negated = |value: Value<'a>| match (value.opcode()?, &value.operands()[..]) {
        (Opcode::LLVMXor, &[inner, one]) if one.as_small_integer() == Some(1) => Some(inner),
        (_, &[wide, zero]) if zero.as_small_integer() == Some(0) => {
            let is_negation =
                value.predicate() == Some(LLVMIntEQ) && wide.opcode() == Some(Opcode::LLVMZExt);
            is_negation.then(|| wide.operands()[0])
        }
        _ => None,
    };
    for value in function.instructions().collect::<Vec<_>>() {
        let inner = negated(value).filter(|inner| inner.opcode() == Some(Opcode::LLVMICmp));
        let Some((inner, own)) = inner.and_then(|it| Some((it, it.predicate()?))) else { continue };
        let pair = OPPOSITES.into_iter().find(|pair| pair.contains(&own));
        if let (Some(pair), &[left, right]) = (pair, &inner.operands()[..]) {
            let opposite = pair[usize::from(pair[0] == own)];
            value.replace_uses_with(module.build_before(value).compare(opposite, left, right));
        }
    }
}

impl Flattening<'_> {
    fn next_step<'a>(
        &mut self,
        function: Function<'a>,
        problems: &[Problem<'a>],
        room: usize,
    ) -> Option<Step> {
        let (escapes, others): (Vec<_>, Vec<_>) =
            problems.iter().partition(|problem| problem.cause == Cause::Escapes);
        let carriers = carriers(escapes.iter().map(|problem| problem.at));
        self.inline(function, &carriers, room).or_else(|| {
            // An array of pointers to the window goes away once its indices are constant.
            let offsets = carriers.iter().filter_map(|carrier| carrier.offset());
            let indices = offsets.flat_map(|offset| offset.terms).map(|(index, _)| index);
            // So does the difference of two pointers.
            let numbers = escapes.iter().filter(|it| matches!(it.at.kind(), Kind::Address));
            let culprits = others.iter().chain(numbers).map(|problem| problem.culprit);
            let unknowns: Vec<Value> = indices.chain(culprits).collect();
            // The narrowest guess comes first, since a wider one takes in the loops around.
            (0..=2).find_map(|reach| {
                let sources = sources(&unknowns, reach);
                self.inline(function, &sources, room)
                    .or_else(|| self.unroll(function, &sources, room))
            })
        })
    }

    fn inline<'a>(
        &mut self,
        function: Function<'a>,
        among: &FxHashSet<Value<'a>>,
        mut room: usize,
    ) -> Option<Step> {
        let mut chosen = HashSet::new();
        for (position, call) in function.instructions().enumerate() {
            let callee = among.contains(&call).then(|| call.final_callee()).flatten();
            let Some(callee) = callee.filter(|&callee| self.may_inline(callee)) else { continue };
            let name = callee.value().name();
            let is_recursive =
                *self.is_recursive.entry(name.clone()).or_insert_with(|| calls_itself(callee));
            self.recursive_calls += usize::from(is_recursive);
            match room.checked_sub(callee.instructions().count()) {
                _ if is_recursive && self.recursive_calls > MOST_RECURSIVE_CALLS => {
                    self.limit = Some(Limit::Recursion);
                }
                None => self.limit = Some(Limit::Size),
                Some(left) => {
                    room = left;
                    chosen.insert(position);
                    self.helpers.push(name);
                }
            }
        }
        (!chosen.is_empty()).then_some(Step::Inline(chosen))
    }

    fn may_inline(&self, callee: Function) -> bool {
        // clang gives such a body only when optimising, unless it must be inlined.
        let depends_on_level = callee.symbol().linkage() == Linkage::AvailableExternally
            && !callee.has_attribute("alwaysinline");
        self.roots.of(callee).is_none() && !depends_on_level && callee.can_be_inlined()
    }

    /// Outer loops go first, since the bounds of inner ones may depend on them.
    fn unroll<'a>(
        &mut self,
        function: Function<'a>,
        sources: &FxHashSet<Value<'a>>,
        mut room: usize,
    ) -> Option<Step> {
        // More than this is the range of a counter's type, and no bound that the program states.
        const UNBOUNDED: u32 = i32::MAX as u32 / 16;
        let (mut chosen, mut taken) = (Vec::new(), FxHashSet::default());
        for (position, each) in function.loops().into_iter().enumerate() {
            let header = each.blocks[0];
            let mut phis = header.instructions().filter(|it| it.opcode() == Some(Opcode::LLVMPHI));
            let is_needed = !taken.contains(&header) && phis.any(|phi| sources.contains(&phi));
            let Some(rounds) = each.most_rounds.filter(|&it| is_needed && it < UNBOUNDED) else {
                continue;
            };
            let size = each.blocks.iter().flat_map(|block| block.instructions()).count();
            match room.checked_sub(size.saturating_mul(rounds as usize)) {
                None => self.limit = Some(Limit::Size),
                Some(left) => {
                    room = left;
                    chosen.push(position);
                    taken.extend(each.blocks);
                }
            }
        }
        (!chosen.is_empty()).then_some(Step::Unroll(chosen))
    }
}

fn calls_itself(function: Function) -> bool {
    fn callees(caller: Function<'_>) -> Vec<Function<'_>> {
        caller.instructions().filter_map(Value::final_callee).collect()
    }
    closure(callees(function), callees).contains(&function)
}

/// The local variables that a pointer may be into.
fn variables_behind(pointer: Value<'_>) -> Vec<Value<'_>> {
    let bases = closure([pointer], |value| match value.kind() {
        Kind::Offset(base) => vec![base],
        _ => alternatives(value).unwrap_or_default(),
    });
    bases.into_iter().filter(|base| matches!(base.kind(), Kind::Local)).collect()
}

/// What may carry an escaped pointer on: a closure, an iterator, a struct that is passed by value.
fn carriers<'a>(escapes: impl Iterator<Item = Value<'a>>) -> FxHashSet<Value<'a>> {
    closure(escapes, |value| match Access::of(value) {
        Some(Access::Store { to, .. } | Access::Copy { to, .. }) => variables_behind(to),
        _ if value.is_call() => Vec::new(),
        _ => value.users().collect(),
    })
}

/// The instructions that these values may depend on. For a phi, that is also the branches that
/// decide it or end its loop, up to `reach` blocks before it.
fn sources<'a>(values: &[Value<'a>], reach: usize) -> FxHashSet<Value<'a>> {
    closure(values.iter().copied(), |value| {
        let Some(block) = value.block() else { return Vec::new() };
        let mut next = value.operands();
        next.retain(|operand| operand.block().is_some());
        if matches!(value.kind(), Kind::Local) {
            let is_pointer = |it: Value| it.type_of().is_pointer();
            next.extend(closure([value], |it| it.users().filter(|_| is_pointer(it)).collect()));
        } else if value.opcode() == Some(Opcode::LLVMPHI) {
            let mut blocks = vec![block];
            for _ in 0..reach {
                next.extend(block.terminator());
                blocks = blocks.iter().flat_map(|block| block.predecessors()).collect();
                next.extend(blocks.iter().filter_map(|block| block.terminator()));
            }
        }
        next
    })
}

/// At -O0 nothing else would remove the helpers, whose code is for memory.
pub fn erase_unused(module: &mut Module, mut helpers: Vec<String>) {
    let mut seen = FxHashSet::default();
    helpers.retain(|name| seen.insert(name.clone()));
    // A caller was inlined before what it calls.
    for name in helpers {
        let helper = named(module, &name);
        let is_outside = |user: Value| user.block().is_none_or(|block| block.function() != helper);
        if helper.symbol().linkage() == Linkage::Internal && !helper.value().users().any(is_outside)
        {
            module.erase(&name);
        }
    }
}
