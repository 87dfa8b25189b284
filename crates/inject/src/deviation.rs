//! A faulty run that is at the same instruction as the golden one, as what differs between the two.

use crate::{Fault, Model, Outcome};
use memloom_riscv::{Register, Xlen};
use memloom_sim::Machine;

/// What a faulty run has been through.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    /// How much later than the golden run it is.
    pub delay: i64,
    pub repairs: u64,
    pub has_printed_wrongly: bool,
}

impl History {
    /// For a run that ends as the golden one does.
    pub fn outcome(self) -> Outcome {
        match self.repairs {
            _ if self.has_printed_wrongly => Outcome::Silent,
            0 => Outcome::NoEffect,
            _ => Outcome::Repaired,
        }
    }
}

#[derive(Default)]
pub(crate) struct Deviation {
    /// Of the golden run.
    pub time: u64,
    pub history: History,
    /// Each with the bits that differ.
    pub registers: Vec<(Register, u64)>,
    /// By aligned address.
    pub words: Vec<(u32, u64)>,
}

impl Deviation {
    /// For a fault that only inverts bits.
    pub fn of(fault: Fault, xlen: Xlen) -> Self {
        let mut deviation = Self { time: fault.time, ..Self::default() };
        let within = fault.place % u32::from(xlen.bytes());
        match (fault.model, fault.inverted()) {
            (Model::Register, _) => {
                deviation.registers.push((Register::from_field(fault.place), 1 << fault.bit))
            }
            (_, bits) => {
                // A burst that a user names may start in one word and end in the next.
                let bits = u128::from(bits.unwrap_or(0)) << (8 * within);
                let words = (fault.place - within..).step_by(xlen.bytes().into());
                let parts = [bits, bits >> (8 * xlen.bytes())];
                let parts = parts.map(|part| memloom_sim::truncate(part as u64, xlen.bytes()));
                deviation.words.extend(words.zip(parts).filter(|&(_, bits)| bits != 0));
            }
        }
        deviation
    }

    pub fn between(faulty: &Machine, golden: &Machine, history: History) -> Self {
        let word = golden.hart().isa().xlen.bytes();
        let in_register = |it: Register| (it, faulty.hart().get(it) ^ golden.hart().get(it));
        let in_word = |address: u32| {
            let [found, right] = [faulty, golden].map(|it| it.ram.load(address, word).unwrap_or(0));
            (address, found ^ right)
        };
        let differing = faulty.ram.differences(&golden.ram);
        let mut addresses = Vec::from_iter(differing.map(|it| it & !u32::from(word - 1)));
        addresses.dedup();
        Self {
            time: golden.time(),
            history,
            registers: Register::all().map(in_register).filter(|&(_, bits)| bits != 0).collect(),
            words: addresses.into_iter().map(in_word).collect(),
        }
    }

    /// Turns the golden run's machine into the faulty one's.
    pub fn apply(&self, machine: &mut Machine) {
        let word = machine.hart().isa().xlen.bytes();
        for &(register, bits) in &self.registers {
            let hart = machine.hart_mut();
            hart.set(register, hart.get(register) ^ bits);
        }
        for &(address, bits) in &self.words {
            let value = machine.ram.load(address, word).unwrap_or(0) ^ bits;
            machine.ram.write(address, &value.to_le_bytes()[..word.into()]);
        }
        machine.shift_time(self.history.delay);
    }
}
