//! One run of a shape in the simulator.
//!
//! Memory is the cells of one span, and the runtime's data; touching anything else is a flaw. The
//! runtime is not run here: it is enough that the site hands it the claimed access, once, with the
//! cells as they were, and keeps its result.

use crate::access::{Operand, PlainBytes, Span, address_from, is_load, touched_from, width, wrap};
use crate::flaw::{Flaw, require};
use crate::memory_map::MemoryMap;
use crate::sandbox::{Cells, Sandbox};
use crate::shape::{Action, END, STEP_LIMIT, Shape, Step};
use crate::{Class, Exemption};
use fastrand::Rng;
use memloom_riscv::{Instruction, Register};
use memloom_sim::{Bus, Hart};

/// The cells of a span, where the layout puts them.
struct CellBus {
    /// By word, then by cell. Those of a word that the span lacks are empty.
    cells: [[PlainBytes; 2]; 2],
    /// A bit for each byte of the span that was read in either cell.
    bytes_read: u32,
}

impl CellBus {
    fn new(map: &MemoryMap, span: Span, values: Cells) -> Self {
        let mut cells = [[PlainBytes::default(); 2]; 2];
        for (pair, (word, shift)) in cells.iter_mut().zip(span.words()) {
            let addresses = map.cells(word);
            *pair = [0, 1].map(|cell| PlainBytes {
                address: addresses[cell],
                length: span.word_bytes,
                value: span.word_of(values[cell], shift),
            });
        }
        Self { cells, bytes_read: 0 }
    }

    fn values(&self) -> Cells {
        let [low, high] = &self.cells;
        [0, 1].map(|cell| low[cell].value | high[cell].value << (8 * high[cell].length))
    }
}

/// A bit for each of these bytes of a span.
pub(crate) fn byte_set(offset: u32, bytes: u32) -> u32 {
    ((1 << bytes) - 1) << offset
}

impl Bus for CellBus {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        self.cells.as_flattened_mut().iter_mut().zip([0, 0, 1, 1]).find_map(|(cell, word)| {
            let value = cell.load(address, bytes)?;
            let offset = word * cell.length + address.wrapping_sub(cell.address);
            self.bytes_read |= byte_set(offset, bytes.into());
            Some(value)
        })
    }

    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        self.cells.as_flattened_mut().iter_mut().find_map(|cell| cell.store(address, bytes, value))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The site did the access itself.
    Done {
        result: u64,
        cells: Cells,
        bytes_read: u32,
    },
    HandedOver {
        touched_cells: bool,
    },
    Faulted,
}

pub(crate) struct Runner<'a, 'image> {
    pub shape: &'a Shape,
    pub sandbox: &'a mut Sandbox<'image>,
    pub random: Rng,
    /// The claimed instruction, with the offset that is being tried.
    pub claim: Instruction,
    /// For each step, what the runs so far have seen it do.
    pub classes: Vec<Option<Class>>,
}

/// Returns the next step.
fn execute(step: &Step, hart: &mut Hart, bus: &mut impl Bus) -> Result<u16, Flaw> {
    if let Action::Set(value) = step.action {
        hart.set(step.instruction.rd, value);
        return Ok(step.next);
    }
    hart.pc = 0;
    hart.execute(bus, step.instruction, 4).map_err(|_| match step.instruction.op.memory() {
        Some(_) => Flaw::Stray,
        None => Flaw::Leaves,
    })?;
    Ok(match step.action {
        Action::Branch(taken) if hart.pc != 4 => taken,
        _ => step.next,
    })
}

impl Runner<'_, '_> {
    fn address(&self, instruction: Instruction, hart: &Hart) -> u64 {
        address_from(self.sandbox.map.xlen, hart.get(instruction.rs1), instruction)
    }

    fn touches_runtime_data(&self, instruction: Instruction, hart: &Hart) -> bool {
        let map = self.sandbox.map;
        touched_from(map.xlen, hart.get(instruction.rs1), instruction)
            .is_some_and(|touched| map.is_runtime_data(&touched))
    }

    /// The first address outside the runtime's data that a run touches, and whether it is a cell's.
    pub fn first_address(&mut self, mut hart: Hart) -> Option<(u64, bool)> {
        let mut at = 0;
        for _ in 0..STEP_LIMIT {
            let step = self.shape.steps.get(usize::from(at))?;
            let instruction = step.instruction;
            if width(instruction.op).is_some() && !self.touches_runtime_data(instruction, &hart) {
                return Some((self.address(instruction, &hart), !step.action.hands_over()));
            }
            at = execute(step, &mut hart, self.sandbox).ok()?;
        }
        None
    }

    /// Whether the step, now, is the access that the claim meant at the start.
    fn is_claimed(&self, step: &Step, now: &Hart, start: &Hart) -> bool {
        let map = self.sandbox.map;
        let operands = |instruction: Instruction, hart: &Hart, excess: u32| {
            let [_, data] = Operand::result_and_data(instruction);
            let address = self.address(instruction, hart).wrapping_sub(excess.into());
            (instruction.op, wrap(map.xlen, address), data.get(hart))
        };
        let is_second = step.action == Action::Repeat { is_second: true };
        operands(step.instruction, now, if is_second { map.distance } else { 0 })
            == operands(self.claim, start, 0)
    }

    /// Without `memory` the address is plain, and a raw access counts as the handover.
    pub fn run(&mut self, start: &Hart, memory: Option<(Span, Cells)>) -> Result<Ending, Flaw> {
        let map = self.sandbox.map;
        let (span, initial) = memory.unwrap_or((Span::around(map.xlen, 0, 1), [0; 2]));
        let mut bus = CellBus::new(map, span, initial);
        let (mut hart, mut at) = (start.clone(), 0);
        let (mut touched_cells, mut handed_result) = (false, None);
        let (mut changed_state, mut exposed_state) = (false, false);
        for _ in 0..8 * STEP_LIMIT {
            if at == END {
                break;
            }
            let step = &self.shape.steps[usize::from(at)];
            let (instruction, index) = (step.instruction, usize::from(at));
            let is_access = instruction.op.memory().is_some();
            at = if step.action == Action::Fault {
                return Ok(Ending::Faulted);
            } else if step.action.hands_over() || is_access && memory.is_none() {
                let is_faithful = self.is_claimed(step, &hart, start);
                let is_first = handed_result.is_none() && bus.values() == initial;
                require(is_faithful && is_first, Flaw::WrongHandover)?;
                let [result, _] = Operand::result_and_data(instruction);
                handed_result = Some(result.set(&mut hart, self.random.u64(..)));
                self.classes[index] = self.classes[index].or(match step.action {
                    Action::Perform => Some(Class::Encoded),
                    Action::Repeat { .. } => None,
                    _ => Some(Class::Exempt(Exemption::RangeCheck)),
                });
                step.next
            } else if !is_access {
                execute(step, &mut hart, &mut bus)?
            } else if self.touches_runtime_data(instruction, &hart) {
                changed_state |= !is_load(instruction.op);
                exposed_state |= hart.interrupts_enabled();
                self.classes[index].get_or_insert(Class::Exempt(Exemption::Codec));
                execute(step, &mut hart, self.sandbox)?
            } else {
                require(handed_result.is_none(), Flaw::WrongHandover)?;
                let is_divided = self.shape.access.indivisible && hart.interrupts_enabled();
                require(!is_divided, Flaw::Divisible)?;
                self.classes[index] = Some(Class::Encoded);
                touched_cells = true;
                execute(step, &mut hart, &mut bus)?
            };
        }
        require(at == END, Flaw::Leaves)?;
        require(!(changed_state && exposed_state), Flaw::SharesState)?;
        require(hart.interrupts_enabled() == start.interrupts_enabled(), Flaw::InterruptsChanged)?;
        let [result, _] = Operand::result_and_data(self.claim);
        let is_discarded = result == Operand::Integer(Register::ZERO);
        let result = result.get(&hart);
        match handed_result {
            Some(handed) if handed == result || is_discarded => {
                Ok(Ending::HandedOver { touched_cells })
            }
            Some(_) => Err(Flaw::WrongHandover),
            None => Ok(Ending::Done { result, cells: bus.values(), bytes_read: bus.bytes_read }),
        }
    }
}
