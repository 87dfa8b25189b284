//! Gives the outcome of all faults at a load without running them, where that is provably the same.
//!
//! A real program makes tens of millions of loads, each with a class for every bit, but from a few
//! thousand instructions. So the first time that an instruction loads from a cell, each of its
//! experiments is run on [terms](terms) for the machine's state, up to the alarm or until it has
//! rejoined. What remains is a short list of conditions on that state, under which every one of
//! those runs takes the same path again. At each later load, the conditions are evaluated. If they
//! fail, another shortcut is recorded, or else the experiments are run one by one.
//!
//! Nothing here knows a codec or a woven sequence. It errs towards having no shortcut.

mod formula;
mod path;
mod terms;

use self::formula::Formula;
use self::path::{Common, Path};
use self::terms::{Id, Terms, Value};
use crate::experiment::{ACCESS_LENGTH, Bench, Homecoming, REPAIR_ALLOWANCE};
use crate::liveness::temporaries;
use crate::survey::Group;
use crate::{Model, Outcome, Table};
use memloom_riscv::{Instruction, Memory, Op, Xlen};
use rustc_hash::FxHashMap;

/// The most instructions from a load to the runtime.
const CHECK_LENGTH: u64 = 128;
const MOST_PER_INSTRUCTION: usize = 8;

/// How the faulty runs come back to the golden one.
#[derive(Clone, Copy)]
struct Reunion {
    /// Of the golden run.
    steps: u64,
    /// The registers that may differ.
    dead: u32,
    /// The fault is still there.
    is_carried: bool,
}

struct Shortcut {
    outcome: Outcome,
    reunion: Option<Reunion>,
    status: u64,
    formula: Formula,
    cells: Vec<(Id, u8)>,
    anchor: Id,
}

#[derive(Default)]
struct Known {
    shortcuts: Vec<Shortcut>,
    misses: u32,
}

pub(crate) struct Shortcuts {
    model: Model,
    by_pc: FxHashMap<u32, Known>,
    decoded: Table<Option<(Instruction, u32)>>,
}

impl Shortcuts {
    pub fn new(model: Model) -> Self {
        Self { model, by_pc: FxHashMap::default(), decoded: Table::default() }
    }

    /// The outcome that all faults of a group in protected memory have, if that can be shown.
    #[inline]
    pub fn outcome(&mut self, bench: &mut Bench, group: &Group) -> Option<Outcome> {
        bench.cursor.seek(bench.golden, group.time);
        if bench.cursor.machine.may_be_interrupted() {
            return None;
        }
        match bench.golden.program.isa.xlen {
            Xlen::Rv32 => self.find::<4>(bench, group),
            Xlen::Rv64 => self.find::<8>(bench, group),
        }
    }

    fn find<const WORD: u8>(&mut self, bench: &mut Bench, group: &Group) -> Option<Outcome> {
        let known = self.by_pc.entry(group.pc).or_default();
        for shortcut in &mut known.shortcuts {
            if shortcut.holds::<WORD>(bench, group) == Some(true) {
                return Some(shortcut.outcome);
            }
        }
        // Where recording keeps failing, it is tried ever more rarely.
        known.misses = known.misses.wrapping_add(1);
        if known.shortcuts.len() == MOST_PER_INSTRUCTION
            || known.misses > 64 && !known.misses.is_power_of_two()
        {
            return None;
        }
        let mut new = record::<WORD>(bench, &mut self.decoded, group, self.model)?;
        new.holds::<WORD>(bench, group).filter(|&holds| holds)?;
        Some(known.shortcuts.push_mut(new).outcome)
    }
}

impl Shortcut {
    #[inline]
    fn holds<const WORD: u8>(&mut self, bench: &mut Bench, group: &Group) -> Option<bool> {
        let (golden, machine) = (bench.golden, &bench.cursor.machine);
        let values = self.formula.test::<WORD>(machine)?;
        let is_cell =
            |address: u64| address.try_into().is_ok_and(|it| golden.program.is_protected(it));
        let is_in_cells = |&(id, bytes): &(Id, u8)| {
            let first = values[id as usize];
            // Cells end at multiples of the word.
            is_cell(first)
                && (first & u64::from(bytes - 1) == 0 || is_cell(first + u64::from(bytes) - 1))
        };
        Some(
            machine.hart().status() == self.status
                && values[self.anchor as usize] == u64::from(group.place)
                && self.cells.iter().all(is_in_cells)
                && self.reunion.is_none_or(|Reunion { steps, dead, is_carried }| {
                    golden.ignores_time_from(group.time)
                        && (!is_carried || golden.program.is_read_only(group.place))
                        && bench.liveness.at(group.time, group.time + steps) & dead == 0
                }),
        )
    }
}

#[cold]
fn record<const WORD: u8>(
    bench: &mut Bench,
    decoded: &mut Table<Option<(Instruction, u32)>>,
    group: &Group,
    model: Model,
) -> Option<Shortcut> {
    let (golden, zero) = (bench.golden, Value::constant(0));
    let mut terms = Terms::<WORD>::new(&bench.cursor.machine);
    let start = Path::new(&mut terms)?;
    let mut common = Common { golden, terms, decoded, anchor: zero, cells: Vec::new() };
    let (Instruction { op, rs1, imm, .. }, _) = common.fetch(start.pc)?;
    let Memory::Load { bytes, .. } = op.memory()? else { return None };
    common.anchor = common.terms.compute(Op::Addi, start.registers[rs1.index()], zero, imm)?;
    let place = common.place(common.anchor, bytes)?;
    let sound = start.load(&mut common, place)?;
    let masks: Vec<u64> = match model {
        Model::Flip => (0..8 * bytes).map(|bit| 1 << bit).collect(),
        _ if bytes == WORD => group.faults(model, WORD).filter_map(|it| it.0.inverted()).collect(),
        _ => return None,
    };

    let (mut result, mut fault_free, mut reunion) = (None, start.clone(), None::<Reunion>);
    let mut junk = None;
    for mask in masks {
        let mut faulty = start.clone();
        faulty.stores.push((place, Value { xor: sound.xor ^ mask, is_tainted: true, ..sound }));
        let outcome =
            pursue(&mut common, &mut faulty, [bench.fault_routine, bench.repair_routine])?;
        if *result.get_or_insert(outcome) != outcome {
            return None;
        } else if outcome == Outcome::Detected {
            continue;
        }
        while reunion.is_none() && fault_free.pc != faulty.pc && fault_free.steps < ACCESS_LENGTH {
            fault_free.step(&mut common)?;
        }
        let steps = fault_free.steps;
        let reunion = reunion.get_or_insert(Reunion { steps, dead: 0, is_carried: false });
        let live = bench.liveness.at(group.time, group.time + steps)
            | !*junk.get_or_insert_with(|| temporaries(golden.program, faulty.pc).unwrap_or(0));
        reunion.dead |= compare_registers(&mut common.terms, [&faulty, &fault_free], live)?;
        let carried = (outcome == Outcome::Repaired).then_some((place.address, mask));
        reunion.is_carried |= compare_memory(&mut common, [&faulty, &fault_free], carried)?;
    }
    let (mut anchor, mut cells) = (common.terms.term(common.anchor)?, common.cells);
    let mut wanted = Vec::from_iter(cells.iter_mut().map(|(id, _)| id).chain([&mut anchor]));
    let formula = Formula::new(&common.terms, &mut wanted);
    Some(Shortcut {
        outcome: result?,
        reunion,
        status: start.hart.status(),
        formula,
        cells,
        anchor,
    })
}

/// Runs to the alarm, or through the runtime and back.
fn pursue<const WORD: u8>(
    common: &mut Common<WORD>,
    path: &mut Path,
    [fault_routine, repair_routine]: [Option<u32>; 2],
) -> Option<Outcome> {
    let program = common.golden.program;
    while !program.is_runtime(path.pc) {
        path.step(common).filter(|()| path.steps < CHECK_LENGTH)?;
    }
    let (mut homecoming, mut outcome) = (Homecoming::default(), Outcome::NoEffect);
    while Some(path.pc) != fault_routine {
        let pc = path.pc;
        outcome = if Some(pc) == repair_routine { Outcome::Repaired } else { outcome };
        path.step(common).filter(|()| path.steps < REPAIR_ALLOWANCE)?;
        if homecoming.is_complete(program, pc, path.pc) {
            return (!program.is_runtime(path.pc)).then_some(outcome);
        }
    }
    Some(Outcome::Detected)
}

/// Makes it a condition that the live registers agree. Returns the others that may not.
fn compare_registers<const WORD: u8>(
    terms: &mut Terms<WORD>,
    [faulty, fault_free]: [&Path; 2],
    live: u32,
) -> Option<u32> {
    if (faulty.pc, faulty.hart.status()) != (fault_free.pc, fault_free.hart.status()) {
        return None;
    }
    let mut dead = 0;
    for (index, (&found, &right)) in faulty.registers.iter().zip(&fault_free.registers).enumerate()
    {
        if (found.term, found.xor) == (right.term, right.xor) {
            continue;
        } else if live >> index & 1 == 0 {
            dead |= 1 << index;
        } else {
            let difference = terms.xor(found, right)?;
            terms.pin(difference).filter(|&difference| difference == 0)?;
        }
    }
    Some(dead)
}

/// Makes it a condition that memory agrees, but for some bits at one address. Returns whether those
/// differ.
fn compare_memory<const WORD: u8>(
    common: &mut Common<WORD>,
    paths: [&Path; 2],
    carried: Option<(u32, u64)>,
) -> Option<bool> {
    let mut is_carried = false;
    for &(place, _) in paths.iter().flat_map(|path| &path.stores) {
        let mut addresses = place.address..place.address + u32::from(place.bytes);
        if addresses.all(|address| common.golden.is_scratch(address)) {
            continue;
        }
        let (found, right) = (paths[0].load(common, place)?, paths[1].load(common, place)?);
        let difference = common.terms.xor(found, right)?;
        match common.terms.pin(difference)? {
            0 => {}
            bits if carried == Some((place.address, bits)) => is_carried = true,
            _ => return None,
        }
    }
    Some(is_carried)
}
