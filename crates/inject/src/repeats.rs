//! Whether the two cells of a word ever hold what they have held before.
//!
//! Behind a block cipher that is what an observer of memory can see, and what `mask` and `counter`
//! exist to prevent. The contents count at reset and after each store to the second cell.

use crate::golden::{Run, watch_to_end};
use crate::sealed::Sealed;
use crate::{Error, Inputs, Program, Table};
use memloom_sim::{Machine, RAM_START};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::BTreeMap;

/// Each takes up to 50 bytes of memory.
const MOST_STORES: usize = 200_000_000;

#[derive(Clone, Debug, Serialize)]
pub struct Repeat {
    pub time: u64,
    pub pc: u32,
    /// The program's own, of the word.
    pub address: u32,
    pub variable: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Repeats {
    pub stores: u64,
    pub repeats: u64,
    pub first: Option<Repeat>,
    pub by_variable: BTreeMap<String, u64>,
}

pub fn repeats(program: &Program, inputs: &Inputs) -> Result<Repeats, Error> {
    let cells = program.cells.as_ref().ok_or(Error::NotEncoded)?;
    let word_bytes = program.isa.xlen.bytes();
    let mut run = Run { machine: Machine::new(program.elf)?, world: Sealed::new(inputs, None) };
    // The run's own memory is ahead of its log.
    let mut memory = Machine::new(program.elf)?.ram;
    let (mut seen, mut has_been_stored) = (FxHashSet::default(), Table::<bool>::default());
    let (mut found, mut by_variable) = (Repeats::default(), BTreeMap::<&str, u64>::new());
    watch_to_end(&mut run, |run, _| {
        let log = run.machine.log();
        for store in log.accesses.iter().filter(|access| access.is_store && !access.is_by_host) {
            let Some((address, is_second)) = cells.owner(store.address) else { continue };
            let address = address & !u32::from(word_bytes - 1);
            let places = cells.of(address);
            let contents = |memory: &memloom_sim::Ram| {
                let [first, second] = places.map(|it| memory.load(it, word_bytes).unwrap_or(0));
                [address, first as u32, (first >> 32) as u32, second as u32, (second >> 32) as u32]
            };
            if !std::mem::replace(has_been_stored.at((places[0] ^ RAM_START) / 4), true) {
                seen.insert(contents(&memory));
            }
            memory.write(store.address, &store.value.to_le_bytes()[..store.bytes as usize]);
            found.stores += u64::from(is_second);
            if is_second && !seen.insert(contents(&memory)) {
                let (variable, step) = (program.variable(places[0]), store.step);
                found.repeats += 1;
                *by_variable.entry(variable).or_default() += 1;
                let (time, pc) = (log.start + u64::from(step), log.steps[step as usize].pc);
                found.first.get_or_insert_with(|| Repeat {
                    time,
                    pc,
                    address,
                    variable: variable.into(),
                });
            }
        }
        if seen.len() > MOST_STORES { Err(Error::TooManyStores(MOST_STORES)) } else { Ok(()) }
    })?;
    found.by_variable = by_variable.into_iter().map(|(name, count)| (name.into(), count)).collect();
    Ok(found)
}
