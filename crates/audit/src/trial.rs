//! Runs a shape many times, and compares what it does with the reference codec.
//!
//! A run starts from random registers that agree with the givens.
//!
//! - On a valid codeword, a site either does the whole access itself or hands all of it over.
//! - On a corrupted one, it does what the codec does, or hands over.
//! - If the codec never gives a value the same cells twice, neither does the site.
//! - If it is range checked, then at a plain address it makes the claimed access and no other.
//!
//! This is testing, not proof. It finds what goes wrong for most values or for one flipped bit,
//! as any overwritten instruction does; a sequence that is wrong for one value only would pass.
//! An instruction that no run reaches earns no class, so it counts as missed.

use crate::access::{
    Operand, PlainBytes, Span, address_from, base_for, is_load, is_store, low_bytes, width, wrap,
};
use crate::flaw::{Flaw, require};
use crate::reference::{Reference, Specimen};
use crate::run::{Ending, Runner, byte_set};
use crate::sandbox::{Cells, Sandbox};
use crate::shape::Shape;
use crate::{Class, Error};
use fastrand::Rng;
use memloom_records::Layout;
use memloom_riscv::{Op, Register};
use memloom_sim::Hart;
use std::sync::Arc;

/// What a sound shape was seen to do.
pub(crate) struct Proof {
    /// What the access adds to its base.
    pub offset: i32,
    /// For each step.
    pub classes: Vec<Option<Class>>,
    /// Whether the site leaves every access to the runtime, which applies the address's rules.
    pub always_hands_over: bool,
}

pub(crate) type Verdict = Result<Arc<Proof>, Flaw>;

enum Stop {
    Flaw(Flaw),
    Error(Error),
}

impl From<Flaw> for Stop {
    fn from(flaw: Flaw) -> Self {
        Self::Flaw(flaw)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Trial<'a, 'image> {
    runner: Runner<'a, 'image>,
    reference: &'a Reference,
    /// Whether the site has been seen to do an access itself.
    has_acted: bool,
    /// Whether a store that was made twice has been seen to leave different cells.
    has_varied: bool,
}

pub(crate) fn try_shape(
    shape: &Shape,
    sandbox: &mut Sandbox<'_>,
    reference: &Reference,
) -> Result<Verdict, Error> {
    sandbox.reset();
    let (claim, random) = (shape.access.instruction, Rng::with_seed(1));
    let runner = Runner { shape, sandbox, random, claim, classes: Vec::new() };
    let mut trial = Trial { runner, reference, has_acted: false, has_varied: false };
    let mut furthest = Flaw::NoAccess;
    for offset in trial.possible_offsets() {
        trial.runner.claim.imm = offset;
        trial.runner.classes = vec![None; shape.steps.len()];
        (trial.has_acted, trial.has_varied) = (false, false);
        match trial.try_offset() {
            Ok(()) => {
                let (classes, always_hands_over) = (trial.runner.classes, !trial.has_acted);
                return Ok(Ok(Arc::new(Proof { offset, classes, always_hands_over })));
            }
            Err(Stop::Flaw(flaw)) => furthest = furthest.max(flaw),
            Err(Stop::Error(error)) => return Err(error),
        }
    }
    Ok(Err(furthest))
}

impl Trial<'_, '_> {
    /// A random state with this base, unless the givens fix the base.
    fn start(&mut self, base: u64) -> Hart {
        let Runner { shape, sandbox, random, claim, .. } = &mut self.runner;
        let mut hart = sandbox.new_hart();
        for register in Register::all().take(shape.register_count.into()) {
            hart.set(register, random.u64(..));
        }
        for register in Register::all().take(shape.float_count.into()) {
            hart.set_float(register, random.u64(..));
        }
        hart.set(claim.rs1, base);
        hart.set(Register::GP, sandbox.map.distance.into());
        for given in &shape.givens {
            hart.set(given.register, given.relation.apply(hart.get(given.anchor)));
        }
        hart
    }

    fn start_at(&mut self, address: u64, interrupts_enabled: bool) -> Hart {
        let mut hart =
            self.start(base_for(self.runner.sandbox.map.xlen, address, self.runner.claim));
        hart.set_interrupts_enabled(interrupts_enabled);
        hart
    }

    /// Judged by the first address that the site touches. That may be in either cell, be rounded
    /// down to a word, or be in the second of two words. The likeliest offset comes first.
    fn possible_offsets(&mut self) -> Vec<i32> {
        let (map, claim) = (self.runner.sandbox.map, self.runner.claim);
        if !is_load(claim.op) && !is_store(claim.op) {
            return vec![0];
        }
        let hart = self.start((map.variables.start + map.distance / 2).into());
        let base = hart.get(claim.rs1) as u32;
        let Some((address, is_cell)) = self.runner.first_address(hart) else { return Vec::new() };
        let past = |origin: u32| (address as u32).wrapping_sub(origin) as i32;
        let [first, second] = map.layout.cells(base & !7, map.xlen.bytes(), map.distance).map(past);
        let guess = match map.layout {
            _ if !is_cell => past(base),
            Layout::Split => std::cmp::min_by_key(first, second, |each| each.unsigned_abs()),
            Layout::Interleaved => first / 2,
        };
        let guess = i64::from(guess) - i64::from(if is_cell { base & 7 } else { 0 });
        let word_bytes = i64::from(map.word_bytes());
        let errors = (0..word_bytes).chain((-2 * word_bytes..0).rev());
        let offsets = errors.map(|error| guess + error);
        offsets.filter(|offset| (-2048..2048).contains(offset)).map(|fits| fits as i32).collect()
    }

    /// Checks a run that did the access itself, on a span that held `value` in `before`.
    fn compare(
        &mut self,
        start: &Hart,
        span: Span,
        (value, before): (u64, Cells),
        (result, after): (u64, Cells),
    ) -> Result<(), Stop> {
        let claim = self.runner.claim;
        let (mut plain, mut memory) = (start.clone(), PlainBytes::new(span, value));
        plain.execute(&mut memory, claim, 4).map_err(|_| Flaw::Stray)?;
        require(result == Operand::result_and_data(claim)[0].get(&plain), Flaw::WrongResult)?;
        // A load may leave a repairable flip where it is.
        let is_right = is_load(claim.op) && after == before
            || self.reference.holds(self.runner.sandbox, after, span, memory.value)?;
        Ok(require(is_right, Flaw::WrongCells)?)
    }

    fn try_specimen(&mut self, specimen: &Specimen, address: u32) -> Result<(), Stop> {
        let (span, op) = (specimen.span, self.runner.claim.op);
        let start = self.start_at(address.into(), specimen.number % 4 != 2);
        let ending = self.runner.run(&start, Some((span, specimen.cells)))?;
        let mut relevant = match ending {
            Ending::HandedOver { touched_cells: false } => return Ok(()),
            Ending::HandedOver { .. } | Ending::Faulted => return Err(Flaw::FalseAlarm.into()),
            Ending::Done { result, cells, bytes_read } => {
                // Two cells cannot be changed atomically, and the host cannot read them.
                require(is_load(op) || is_store(op), Flaw::WrongHandover)?;
                self.compare(&start, span, (specimen.value, specimen.cells), (result, cells))?;
                bytes_read
            }
        };
        self.has_acted = true;
        if self.must_vary() && !self.has_varied {
            self.has_varied = self.runner.run(&start, Some((span, specimen.cells)))? != ending;
        }
        // Parts of a cell, such as the high bytes of a count, may have been right by chance.
        if self.reference.has_state
            && is_store(op)
            && relevant == 0
            && width(op) == Some(span.bytes)
        {
            let opposite = specimen.cells.map(|cell| cell ^ low_bytes(span.bytes));
            if let Ending::Done { result, cells, .. } =
                self.runner.run(&start, Some((span, opposite)))?
            {
                self.compare(&start, span, (0, opposite), (result, cells))?;
            }
        }
        let byte = address - span.address;
        if is_load(op) {
            relevant |= byte_set(byte, width(op).unwrap_or(1));
        }
        for corruption in &specimen.corruptions {
            // With two words, each has a check of its own.
            let is_chosen = corruption.is_single || corruption.byte % span.word_bytes == byte;
            if !is_chosen || relevant & 1 << corruption.byte == 0 {
                continue;
            }
            match (self.runner.run(&start, Some((span, corruption.cells)))?, corruption.decoded) {
                (Ending::HandedOver { .. }, _) | (Ending::Faulted, None) => {}
                (Ending::Faulted, Some(_)) => return Err(Flaw::FalseAlarm.into()),
                (Ending::Done { .. }, None) => return Err(Flaw::Unchecked.into()),
                (Ending::Done { result, cells, .. }, Some(value)) => {
                    self.compare(&start, span, (value, corruption.cells), (result, cells))?;
                }
            }
        }
        Ok(())
    }

    fn must_vary(&self) -> bool {
        self.reference.never_repeats && is_store(self.runner.claim.op) && self.has_acted
    }

    fn try_plain(&mut self, address: u64) -> Result<(), Flaw> {
        for interrupts_enabled in [true, false] {
            let start = self.start_at(address, interrupts_enabled);
            match self.runner.run(&start, None) {
                Ok(Ending::HandedOver { .. }) => {}
                Err(Flaw::InterruptsChanged) => return Err(Flaw::InterruptsChanged),
                _ => return Err(Flaw::NotRaw),
            }
        }
        Ok(())
    }

    fn try_around_windows(&mut self, bytes: u32) -> Result<(), Flaw> {
        let map = self.runner.sandbox.map;
        for start in map.windows().map(|window| u64::from(window.start)) {
            let (below, above) =
                (start.wrapping_sub(bytes.into()), start + u64::from(map.distance));
            // The far ones tell a signed comparison from an unsigned one, and a narrow from a wide.
            let sign = 1 << (8 * map.word_bytes() - 1);
            let far = [below ^ sign, above ^ sign, above ^ 1 << 30, start ^ 1 << 32];
            for address in [below, above].into_iter().chain(far) {
                let address = wrap(map.xlen, address);
                if !map.is_protected(address) {
                    self.try_plain(address)?;
                }
            }
        }
        Ok(())
    }

    fn try_offset(&mut self) -> Result<(), Stop> {
        let Runner { shape, claim, .. } = self.runner;
        let (map, base) = (self.runner.sandbox.map, claim.rs1);
        let bytes = width(claim.op).unwrap_or(map.word_bytes());
        let is_fixed = matches!(base, Register::ZERO | Register::GP)
            || shape.givens.iter().any(|given| given.register == base);
        if is_fixed {
            let address = address_from(map.xlen, self.start(0).get(base), claim);
            if shape.access.range_checked && !map.is_protected(address) {
                return Ok(self.try_plain(address)?);
            }
            let address = u32::try_from(address).map_err(|_| Flaw::Stray)?;
            for specimen in Specimen::all_at(self.runner.sandbox, address, bytes)? {
                self.try_specimen(&specimen, address)?;
            }
        } else {
            let specimens = self.reference.specimens(claim.op);
            require(!specimens.is_empty(), Flaw::NoAccess)?;
            for specimen in specimens {
                self.try_specimen(specimen, specimen.address(bytes))?;
            }
        }
        require(!self.must_vary() || self.has_varied, Flaw::Repeats)?;
        if shape.access.range_checked && !is_fixed && claim.op != Op::Ebreak {
            self.try_around_windows(bytes)?;
        }
        Ok(())
    }
}
