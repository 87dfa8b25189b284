//! Optimises moves as LLVM would loads and stores: a cell stays in a temporary across a loop, a read
//! of a known value goes, and so does a write that nothing reads.
//!
//! A barrier is whatever may use a bank unseen or wait for hardware that does: a call, assembly, and
//! any volatile or atomic access. At each, and at a return, every cell has its value.

use super::moves::{Cell, Move, cell_type};
use super::{named, run_passes};
use memloom_llvm::ir::{Block, Function, Module, Value};
use memloom_plan::windows::Bank;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// In one loop. More would only move the cells from the bank to the stack.
const MOST_TEMPORARIES: usize = 16;
/// In instructions. A value that waits longer for its next use is read again rather than spilled.
const MOST_DISTANCE: usize = 100;
const CLEAN_UP: &str = "mem2reg,early-cse,instcombine<no-verify-fixpoint>,adce";

#[derive(Clone, Copy)]
enum Event {
    Read(Cell),
    Write(Cell),
    Barrier,
}

type Events<'a> = Vec<(Value<'a>, Event)>;

pub fn run(module: &mut Module, name: &str, banks: &[Bank]) -> Result<(), String> {
    run_passes(module, name, "loop-simplify")?;
    keep_across_loops(module, named(module, name), banks);
    run_passes(module, name, CLEAN_UP)?;
    reuse_values(module, named(module, name), banks);
    loop {
        // Reads whose bits no longer matter go, and with them the reason for some writes.
        run_passes(module, name, CLEAN_UP)?;
        if !erase_dead_writes(named(module, name), banks) {
            return Ok(());
        }
    }
}

fn events<'a>(block: Block<'a>, banks: &[Bank]) -> Events<'a> {
    let event = |instruction: Value<'a>| match Move::of(instruction, banks) {
        Some(Move { cell, writes: false, is_volatile: false }) => Some(Event::Read(cell)),
        Some(Move { cell, writes: true, is_volatile: false }) => Some(Event::Write(cell)),
        _ => instruction.is_observable().then_some(Event::Barrier),
    };
    block.instructions().filter_map(|it| Some((it, event(it)?))).collect()
}

/// A local variable that stands in for a cell, until `mem2reg` makes values of it.
#[derive(Clone, Copy)]
struct Temporary<'a> {
    module: &'a Module,
    variable: Value<'a>,
}

impl<'a> Temporary<'a> {
    fn new(module: &'a Module, function: Function<'a>, bank: &Bank) -> Self {
        let first = function.instructions().next().expect("it has a move");
        Self { module, variable: module.build_before(first).allocate(cell_type(module, bank)) }
    }

    fn get(self, before: Value<'a>) -> Value<'a> {
        let of = self.variable.allocated_type().expect("it is a variable");
        self.module.build_before(before).load(of, self.variable, 1)
    }

    /// Takes on the value that a move carries.
    fn follow(self, transfer: Value<'a>) {
        let value = transfer.arguments().first().copied().unwrap_or(transfer);
        self.module.build_behind(transfer).store(value, self.variable, 1);
    }

    fn replace_read(self, read: Value<'a>) {
        read.replace_uses_with(self.get(read));
        read.erase();
    }
}

fn keep_across_loops<'a>(module: &'a Module, function: Function<'a>, banks: &[Bank]) {
    let mut done = FxHashSet::default();
    for each in function.loops().into_iter().filter(|each| each.has_own_exits) {
        let Some(entry) = each.preheader.and_then(Block::terminator) else { continue };
        if done.contains(&each.blocks[0]) {
            continue;
        }
        let mut moves: BTreeMap<Cell, Events> = BTreeMap::new();
        let mut inside = each.blocks.iter().flat_map(|&block| events(block, banks));
        let has_no_barrier = inside.all(|(at, event)| {
            let (Event::Read(cell) | Event::Write(cell)) = event else { return false };
            moves.entry(cell).or_default().push((at, event));
            true
        });
        let mut seen: FxHashSet<Block> = each.blocks.iter().copied().collect();
        let successors = each.blocks.iter().flat_map(|block| block.successors());
        let exits: Vec<_> = successors.filter(|&block| seen.insert(block)).collect();
        if !has_no_barrier || exits.is_empty() {
            continue;
        }
        let mut moves: Vec<_> = moves.into_iter().collect();
        moves.sort_by_key(|(_, events)| Reverse(events.len()));
        if moves.len() <= MOST_TEMPORARIES {
            done.extend(each.blocks);
        }
        for (cell, events) in moves.into_iter().take(MOST_TEMPORARIES) {
            let temporary = Temporary::new(module, function, &banks[cell.bank]);
            temporary.follow(cell.transfer(&module.build_before(entry), banks, None, false));
            if events.iter().any(|(_, event)| matches!(event, Event::Write(_))) {
                for exit in exits.iter().filter_map(|exit| exit.first_place()) {
                    let value = temporary.get(exit);
                    cell.transfer(&module.build_before(exit), banks, Some(value), false);
                }
            }
            for (at, event) in events {
                if let Event::Read(_) = event {
                    temporary.replace_read(at);
                } else {
                    temporary.follow(at);
                    at.erase();
                }
            }
        }
    }
}

/// Finds the cells for which something holds on all paths, and returns the events that meet such a
/// cell. It holds for none where a path starts and behind a barrier. `makes_it_hold` says what
/// a move does to its cell.
fn on_all_paths<'a>(
    function: Function<'a>,
    banks: &[Bank],
    is_backward: bool,
    makes_it_hold: impl Fn(Event) -> bool,
) -> FxHashSet<Value<'a>> {
    let neighbours = |block: Block<'a>, before: bool| match before == is_backward {
        true => block.successors(),
        false => block.predecessors(),
    };
    let walk = |block, cells: &mut BTreeSet<Cell>, met: &mut FxHashSet<Value<'a>>| {
        let mut events = events(block, banks);
        if is_backward {
            events.reverse();
        }
        for (at, event) in events {
            let held = match event {
                Event::Barrier => {
                    cells.clear();
                    false
                }
                Event::Read(cell) | Event::Write(cell) if makes_it_hold(event) => {
                    !cells.insert(cell)
                }
                Event::Read(cell) | Event::Write(cell) => cells.remove(&cell),
            };
            met.extend(held.then_some(at));
        }
    };
    let mut blocks: Vec<Block> = function.blocks().collect();
    if is_backward {
        blocks.reverse();
    }
    // No path starts in an endless loop, so such a block counts as a start.
    let is_start = |block: &Block<'a>| neighbours(*block, true).is_empty();
    let reached =
        super::closure(blocks.iter().copied().filter(is_start), |it| neighbours(it, false));
    let mut behind: FxHashMap<Block, BTreeSet<Cell>> = FxHashMap::default();
    behind
        .extend(blocks.iter().filter(|it| !reached.contains(it)).map(|&it| (it, BTreeSet::new())));
    blocks.retain(|block| reached.contains(block));
    loop {
        let (mut met, mut has_changed) = (FxHashSet::default(), false);
        for &block in &blocks {
            let earlier = neighbours(block, true);
            let known = earlier.iter().filter_map(|block| behind.get(block)).cloned();
            let common = known.reduce(|first, second| &first & &second);
            let Some(mut cells) = common.or(earlier.is_empty().then(BTreeSet::new)) else {
                continue;
            };
            walk(block, &mut cells, &mut met);
            has_changed |= behind.insert(block, cells.clone()) != Some(cells);
        }
        if !has_changed {
            return met;
        }
    }
}

fn reuse_values<'a>(module: &'a Module, function: Function<'a>, banks: &[Bank]) {
    let known = on_all_paths(function, banks, false, |_| true);
    let positions: FxHashMap<Value, usize> = function.instructions().zip(0..).collect();
    let mut temporaries = FxHashMap::default();
    for (at, event) in function.blocks().flat_map(|it| events(it, banks)).collect::<Vec<_>>() {
        let (Event::Read(cell) | Event::Write(cell)) = event else { continue };
        let new = || (Temporary::new(module, function, &banks[cell.bank]), 0);
        let (temporary, last_use) = temporaries.entry(cell).or_insert_with(new);
        let is_near = positions[&at] - std::mem::replace(last_use, positions[&at]) <= MOST_DISTANCE;
        match event {
            Event::Read(_) if is_near && known.contains(&at) => temporary.replace_read(at),
            _ => temporary.follow(at),
        }
    }
}

/// Returns whether there were any.
fn erase_dead_writes(function: Function, banks: &[Bank]) -> bool {
    let mut dead = on_all_paths(function, banks, true, |event| matches!(event, Event::Write(_)));
    dead.retain(|&at| Move::of(at, banks).is_some_and(|it| it.writes));
    dead.iter().for_each(|write| write.erase());
    !dead.is_empty()
}
