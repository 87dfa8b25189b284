//! Runs a shape in the simulator, and compares what it does with the reference codec.
//!
//! A run starts from random registers that agree with the givens. Memory is the two cells of one
//! word; touching anything else is a flaw. The runtime is not run here: it is enough that the
//! site hands it the claimed access, once, with the cells as they were, and keeps its result.
//!
//! - On a valid codeword, a site either does the whole access itself or hands all of it over.
//! - On a corrupted one, it does what the codec does, or hands over.
//! - If it is range checked, then at a plain address it makes the claimed access and no other.
//!
//! This is testing, not proof. It finds what goes wrong for most values or for one flipped bit,
//! as any overwritten instruction does; a sequence that is wrong for one value only would pass.
//! An instruction that no run reaches earns no class, so it counts as missed.

use crate::reference::{Cells, PlainWord, Sandbox, Specimen, displacement, width};
use crate::shape::{Action, END, STEP_LIMIT, Shape};
use crate::{Class, Error, Exemption};
use fastrand::Rng;
use memloom_riscv::{Instruction, Memory, Op, Register};
use memloom_sim::{Bus, Hart};
use std::sync::Arc;

/// What is wrong with a site. The later ones are found only by a trial that got further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it can leave without reaching its end")]
    Leaves,
    #[error("it makes no access through its base register")]
    NoAccess,
    #[error("it touches memory other than its two cells")]
    Stray,
    #[error("it does not give the value that the cells hold")]
    WrongResult,
    #[error("it does not leave the right codeword in the cells")]
    WrongCells,
    #[error("it takes a valid codeword for a fault")]
    FalseAlarm,
    #[error("it does not hand the same access to the runtime, or loses the result")]
    WrongHandover,
    #[error("it touches a cell while interrupts are enabled")]
    Divisible,
    #[error("it does not leave interrupts as they were")]
    InterruptsChanged,
    #[error("it misses a flipped bit that the codec catches")]
    Unchecked,
    #[error("at a plain address it does not make the one raw access")]
    NotRaw,
}

/// What a sound shape was seen to do.
pub(crate) struct Proof {
    /// What the access adds to its base.
    pub offset: u32,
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

fn require(condition: bool, flaw: Flaw) -> Result<(), Flaw> {
    if condition { Ok(()) } else { Err(flaw) }
}

/// The two cells of a word.
struct CellBus {
    cells: [PlainWord; 2],
    /// A bit for each byte of the word that was read in either cell.
    bytes_read: u32,
}

impl CellBus {
    fn values(&self) -> Cells {
        [self.cells[0].value, self.cells[1].value]
    }
}

fn byte_set(address: u32, bytes: u32) -> u32 {
    ((1 << bytes) - 1) << (address % 4)
}

impl Bus for CellBus {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u32> {
        self.bytes_read |= byte_set(address, bytes.into());
        self.cells.iter_mut().find_map(|cell| cell.load(address, bytes))
    }

    fn store(&mut self, address: u32, bytes: u8, value: u32) -> Option<()> {
        self.cells.iter_mut().find_map(|cell| cell.store(address, bytes, value))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// The site did the access itself.
    Done {
        result: u32,
        cells: Cells,
        bytes_read: u32,
    },
    HandedOver {
        touched_cells: bool,
    },
    Faulted,
}

struct Trial<'a, 'image> {
    shape: &'a Shape,
    sandbox: &'a mut Sandbox<'image>,
    random: Rng,
    /// The claimed instruction, with the offset that is being tried.
    claim: Instruction,
    classes: Vec<Option<Class>>,
}

/// Tries a shape. `specimens` serve every shape whose base is free to move.
pub(crate) fn try_shape(
    shape: &Shape,
    sandbox: &mut Sandbox<'_>,
    specimens: &[Specimen],
) -> Result<Verdict, Error> {
    let claim = shape.access.instruction;
    let mut trial = Trial { shape, sandbox, random: Rng::with_seed(1), claim, classes: Vec::new() };
    let mut furthest = Flaw::NoAccess;
    for offset in trial.possible_offsets() {
        trial.claim.imm = offset;
        trial.classes = vec![None; shape.steps.len()];
        match trial.try_offset(specimens) {
            Ok(always_hands_over) => {
                let (offset, classes) = (offset as u32, trial.classes);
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
    fn start(&mut self, base: u32) -> Hart {
        let mut hart = Hart::default();
        for register in Register::all().take(self.shape.register_count.into()) {
            hart.set(register, self.random.u32(..));
        }
        hart.set(self.claim.rs1, base);
        hart.set(Register::GP, self.sandbox.layout.distance);
        for given in &self.shape.givens {
            hart.set(given.register, hart.get(given.anchor).wrapping_add(given.offset));
        }
        hart
    }

    fn start_at(&mut self, address: u32, interrupts_enabled: bool) -> Hart {
        let mut hart = self.start(address.wrapping_sub(displacement(self.claim)));
        hart.set_interrupts_enabled(interrupts_enabled);
        hart
    }

    /// Judged by the first address that the site touches, which may be rounded down to a word.
    fn possible_offsets(&mut self) -> impl Iterator<Item = i32> + use<> {
        let layout = self.sandbox.layout;
        let mut hart = self.start(layout.protected_start + layout.distance / 2);
        let base = hart.get(self.claim.rs1);
        let has_offset =
            matches!(self.claim.op.memory(), Some(Memory::Load { .. } | Memory::Store { .. }));
        let (lowest, count) = match self.first_address(&mut hart) {
            Some(address) if has_offset => {
                let offset = address.wrapping_sub(base) as i32;
                let in_second_cell = offset.wrapping_sub_unsigned(layout.distance);
                (std::cmp::min_by_key(offset, in_second_cell, |each| each.unsigned_abs()), 4)
            }
            _ => (0, i32::from(!has_offset)),
        };
        (lowest..lowest.saturating_add(count)).filter(|offset| (-2048..2048).contains(offset))
    }

    fn first_address(&self, hart: &mut Hart) -> Option<u32> {
        let mut at = 0;
        for _ in 0..STEP_LIMIT {
            let instruction = self.shape.steps.get(usize::from(at))?.instruction;
            if instruction.op.memory().is_some() {
                return Some(hart.get(instruction.rs1).wrapping_add(displacement(instruction)));
            }
            at = self.execute(at, hart, &mut PlainWord { address: 0, value: 0 }).ok()?;
        }
        None
    }

    /// Returns the next step.
    fn execute(&self, at: u16, hart: &mut Hart, bus: &mut impl Bus) -> Result<u16, Flaw> {
        let step = &self.shape.steps[usize::from(at)];
        let is_access = step.instruction.op.memory().is_some();
        hart.pc = 0;
        let outcome = hart.execute(bus, step.instruction, 4);
        outcome.map_err(|_| if is_access { Flaw::Stray } else { Flaw::Leaves })?;
        Ok(match step.action {
            Action::Branch(taken) if hart.pc != 4 => taken,
            _ => step.next,
        })
    }

    /// Whether `instruction`, now, is the access that the claim meant at the start.
    fn is_claimed(&self, instruction: Instruction, now: &Hart, start: &Hart) -> bool {
        let operands = |instruction: Instruction, hart: &Hart| {
            let address = hart.get(instruction.rs1).wrapping_add(displacement(instruction));
            (instruction.op, address, hart.get(instruction.rs2))
        };
        operands(instruction, now) == operands(self.claim, start)
    }

    /// One run. Without `cells` the address is plain, and a raw access counts as the handover.
    fn run(&mut self, start: &Hart, word: u32, cells: Option<Cells>) -> Result<Ending, Flaw> {
        let addresses = [word, word.wrapping_add(self.sandbox.layout.distance)];
        let initial = cells.unwrap_or_default();
        let cell = |index: usize| PlainWord { address: addresses[index], value: initial[index] };
        let mut bus = CellBus { cells: [cell(0), cell(1)], bytes_read: 0 };
        let (mut hart, mut at) = (start.clone(), 0);
        let (mut touched_cells, mut handed_result) = (false, None);
        for _ in 0..8 * STEP_LIMIT {
            if at == END {
                break;
            }
            let step = self.shape.steps[usize::from(at)];
            let is_access = step.instruction.op.memory().is_some();
            if step.action == Action::Fault {
                return Ok(Ending::Faulted);
            } else if step.action == Action::Perform || is_access && cells.is_none() {
                let is_faithful = self.is_claimed(step.instruction, &hart, start);
                let is_first = handed_result.is_none() && bus.values() == initial;
                require(is_faithful && is_first, Flaw::WrongHandover)?;
                hart.set(step.instruction.rd, *handed_result.insert(self.random.u32(..)));
                let is_raw = step.action != Action::Perform;
                let class =
                    if is_raw { Class::Exempt(Exemption::RangeCheck) } else { Class::Encoded };
                self.classes[usize::from(at)].get_or_insert(class);
                at = step.next;
            } else {
                if is_access {
                    require(handed_result.is_none(), Flaw::WrongHandover)?;
                    let may_be_interrupted = hart.interrupts_enabled();
                    require(
                        !(self.shape.access.indivisible && may_be_interrupted),
                        Flaw::Divisible,
                    )?;
                    self.classes[usize::from(at)] = Some(Class::Encoded);
                    touched_cells = true;
                }
                at = self.execute(at, &mut hart, &mut bus)?;
            }
        }
        require(at == END, Flaw::Leaves)?;
        require(hart.interrupts_enabled() == start.interrupts_enabled(), Flaw::InterruptsChanged)?;
        let result = hart.get(self.claim.rd);
        match handed_result {
            Some(handed) if handed == result || self.claim.rd == Register::ZERO => {
                Ok(Ending::HandedOver { touched_cells })
            }
            Some(_) => Err(Flaw::WrongHandover),
            None => Ok(Ending::Done { result, cells: bus.values(), bytes_read: bus.bytes_read }),
        }
    }

    /// Checks a run that did the access itself, on a word that held `value` in `before`.
    fn compare(
        &mut self,
        start: &Hart,
        word: u32,
        (value, before): (u32, Cells),
        (result, after): (u32, Cells),
    ) -> Result<(), Stop> {
        let (mut plain, mut memory) = (start.clone(), PlainWord { address: word, value });
        plain.execute(&mut memory, self.claim, 4).map_err(|_| Flaw::Stray)?;
        require(result == plain.get(self.claim.rd), Flaw::WrongResult)?;
        // A load may leave a repairable flip where it is.
        let is_load = matches!(self.claim.op.memory(), Some(Memory::Load { .. }));
        let is_right =
            is_load && after == before || after == self.sandbox.encode(memory.value, word)?;
        Ok(require(is_right, Flaw::WrongCells)?)
    }

    /// Returns whether the site handed the access over although the cells were valid.
    fn try_specimen(&mut self, specimen: &Specimen, address: u32) -> Result<bool, Stop> {
        let word = specimen.word;
        let start = self.start_at(address, specimen.number % 4 != 2);
        let memory = self.claim.op.memory();
        let mut relevant = match self.run(&start, word, Some(specimen.cells))? {
            Ending::HandedOver { touched_cells: false } => return Ok(true),
            Ending::HandedOver { .. } | Ending::Faulted => return Err(Flaw::FalseAlarm.into()),
            Ending::Done { result, cells, bytes_read } => {
                // Two cells cannot be changed atomically, and the host cannot read them.
                require(
                    !matches!(memory, None | Some(Memory::Atomic { .. })),
                    Flaw::WrongHandover,
                )?;
                self.compare(&start, word, (specimen.value, specimen.cells), (result, cells))?;
                bytes_read
            }
        };
        if let Some(Memory::Load { bytes, .. }) = memory {
            relevant |= byte_set(address, bytes.into());
        }
        for corruption in &specimen.corruptions {
            let is_chosen = corruption.is_single || corruption.byte == address % 4;
            if !is_chosen || relevant & 1 << corruption.byte == 0 {
                continue;
            }
            match (self.run(&start, word, Some(corruption.cells))?, corruption.decoded) {
                (Ending::HandedOver { .. }, _) | (Ending::Faulted, None) => {}
                (Ending::Faulted, Some(_)) => return Err(Flaw::FalseAlarm.into()),
                (Ending::Done { .. }, None) => return Err(Flaw::Unchecked.into()),
                (Ending::Done { result, cells, .. }, Some(value)) => {
                    self.compare(&start, word, (value, corruption.cells), (result, cells))?;
                }
            }
        }
        Ok(false)
    }

    fn try_plain(&mut self, address: u32) -> Result<(), Flaw> {
        for interrupts_enabled in [true, false] {
            let start = self.start_at(address, interrupts_enabled);
            match self.run(&start, address & !3, None) {
                Ok(Ending::HandedOver { .. }) => {}
                Err(Flaw::InterruptsChanged) => return Err(Flaw::InterruptsChanged),
                _ => return Err(Flaw::NotRaw),
            }
        }
        Ok(())
    }

    /// Returns whether the site always hands the access over.
    fn try_offset(&mut self, specimens: &[Specimen]) -> Result<bool, Stop> {
        let (layout, base) = (self.sandbox.layout, self.claim.rs1);
        let bytes = width(self.claim).unwrap_or(4);
        let range_checked = self.shape.access.range_checked;
        let mut always_hands_over = true;
        let is_fixed = matches!(base, Register::ZERO | Register::GP)
            || self.shape.givens.iter().any(|given| given.register == base);
        if is_fixed {
            let address = self.start(0).get(base).wrapping_add(displacement(self.claim));
            if range_checked && !layout.is_protected(address) {
                return Ok(self.try_plain(address).map(|()| false)?);
            }
            for specimen in Specimen::all(self.sandbox, Some(address & !3))? {
                always_hands_over &= self.try_specimen(&specimen, address)?;
            }
            return Ok(always_hands_over);
        }
        for specimen in specimens {
            always_hands_over &= self.try_specimen(specimen, specimen.address(bytes))?;
        }
        if range_checked && self.claim.op != Op::Ebreak {
            let (below, above) = (
                layout.protected_start.wrapping_sub(bytes),
                layout.protected_start + layout.distance,
            );
            // The far ones tell a signed comparison from an unsigned one.
            for address in [below, above, below ^ 1 << 31, above ^ 1 << 31, above ^ 1 << 30] {
                if !layout.is_protected(address) {
                    self.try_plain(address)?;
                }
            }
        }
        Ok(always_hands_over)
    }
}
