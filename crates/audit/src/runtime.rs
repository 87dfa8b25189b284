//! The two checks that are made once for a program: its initial data and its runtime.
//!
//! Sites lean on the runtime's routines for every failure path, so those are run for real here:
//! each kind of access, through each routine in turn, on valid, corrupted and plain words. The
//! simulator, executing the same instruction on plain memory, says what should have happened.

use crate::Error;
use crate::access::{PlainBytes, Span, base_for, is_load, is_store, width};
use crate::image::Image;
use crate::memory_map::Window;
use crate::reference::{Reference, Specimen};
use crate::sandbox::{Cells, SCRATCH, Sandbox};
use fastrand::Rng;
use memloom_riscv::{Instruction, Op, Register};
use memloom_sim::{Bus, Hart};

/// Where the instruction to be performed is put, and plain memory for it to access.
const PERFORMED: u32 = SCRATCH + 0x100;
const PLAIN_MEMORY: u32 = SCRATCH + 0x200;

/// The first word of each run of initial data that is not a codeword, with the reason.
pub(crate) fn check_data(
    image: &Image<'_>,
    sandbox: &mut Sandbox<'_>,
    reference: &Reference,
    window: Window,
) -> Result<Vec<(u32, String)>, Error> {
    let (map, mut problems, mut in_bad_run) = (sandbox.map, Vec::new(), false);
    for word in (window.start..window.image_end).step_by(map.word_bytes() as usize) {
        let [Some(first), Some(second)] = map.cells(word).map(|cell| image.word(cell)) else {
            problems.push((word, "the image does not hold both cells of this initial data".into()));
            break;
        };
        let span = Span::around(map.xlen, word, 1);
        let is_codeword = reference.value_of(sandbox, [first, second], span)?.is_some();
        if !is_codeword && !in_bad_run {
            let reason = format!(
                "the initial data is not encoded: its cells are {first:#x} and {second:#x}"
            );
            problems.push((word, reason));
        }
        in_bad_run = !is_codeword;
    }
    Ok(problems)
}

/// A call of one routine, ready to be made on different contents of memory.
struct Call {
    start: Hart,
    link: Register,
    instruction: Instruction,
    span: Span,
}

enum Outcome {
    Returned(Box<Hart>, Cells),
    Faulted,
    /// It trapped, or wrote to memory that is none of its business.
    Crashed,
}

impl Call {
    fn new(
        random: &mut Rng,
        sandbox: &Sandbox<'_>,
        op: Op,
        address: u32,
        (link, routine): (Register, u32),
    ) -> Self {
        let (xlen, mut start) = (sandbox.map.xlen, sandbox.new_hart());
        for register in Register::all() {
            start.set_float(register, random.u64(..));
            if register != Register::GP {
                start.set(register, random.u64(..));
            }
        }
        let mut operand = |is_present: bool| loop {
            let register = Register::from_field(random.u32(5..32));
            if register != link && sandbox.has(register) {
                break if is_present { register } else { Register::ZERO };
            }
        };
        let format = op.format();
        let (rd, rs1, rs2) = (operand(format.has_rd()), operand(true), operand(format.has_rs2()));
        let offset = if is_load(op) || is_store(op) { random.i32(-2048..2048) } else { 0 };
        let instruction = Instruction::new(op, rd, rs1, rs2, offset);
        start.set(rs1, base_for(xlen, address.into(), instruction));
        start.set(link, PERFORMED.into());
        start.set_interrupts_enabled(random.bool());
        start.pc = routine;
        Self { start, link, instruction, span: Span::around(xlen, address, width(op).unwrap_or(1)) }
    }

    /// Plain memory has only a first cell.
    fn run(&self, sandbox: &mut Sandbox<'_>, cells: Cells) -> Outcome {
        let (map, span) = (sandbox.map, self.span);
        let mut places = Vec::new();
        for (word, shift) in span.words() {
            if map.is_protected(word.into()) {
                let addresses = map.cells(word).into_iter().enumerate();
                places.extend(addresses.map(|(cell, address)| (address, cell, shift)));
            } else {
                places.push((word, 0, shift));
            }
        }
        sandbox.store(PERFORMED, 4, self.instruction.to_word(map.xlen).unwrap_or_default().into());
        for &(address, cell, shift) in &places {
            sandbox.store(address, map.xlen.bytes(), cells[cell] >> shift);
        }
        let mut hart = self.start.clone();
        let returned = sandbox.run_to(&mut hart, PERFORMED + 4);
        let is_expected = |store: &u32| {
            places.iter().any(|&(address, ..)| store.wrapping_sub(address) < span.word_bytes)
        };
        match returned {
            Ok(true) if sandbox.other_stores.iter().all(is_expected) => {
                let mut left = [0; 2];
                for (address, cell, shift) in places {
                    left[cell] |= sandbox.load(address, map.xlen.bytes()).unwrap_or(0) << shift;
                }
                Outcome::Returned(Box::new(hart), left)
            }
            Ok(false) => Outcome::Faulted,
            _ => Outcome::Crashed,
        }
    }

    /// What the span should become if it held `value`; `None` if `hart` is not as it should be.
    fn expected_value(&self, value: u64, hart: &Hart) -> Option<u64> {
        let (mut plain, mut memory) = (self.start.clone(), PlainBytes::new(self.span, value));
        plain.execute(&mut memory, self.instruction, 4).ok()?;
        let agrees = |register: Register| {
            (register == self.link || hart.get(register) == plain.get(register))
                && hart.get_float(register) == plain.get_float(register)
        };
        (Register::all().all(agrees) && hart.interrupts_enabled() == plain.interrupts_enabled())
            .then_some(memory.value)
    }

    fn is_right_on_plain(&self, sandbox: &mut Sandbox<'_>, value: u64) -> bool {
        matches!(self.run(sandbox, [value, 0]), Outcome::Returned(hart, [left, _])
            if self.expected_value(value, &hart) == Some(left))
    }

    fn is_right_on_valid(
        &self,
        sandbox: &mut Sandbox<'_>,
        reference: &Reference,
        specimen: &Specimen,
    ) -> Result<bool, Error> {
        let Outcome::Returned(hart, cells) = self.run(sandbox, specimen.cells) else {
            return Ok(false);
        };
        let Some(value) = self.expected_value(specimen.value, &hart) else { return Ok(false) };
        reference.holds(sandbox, cells, self.span, value)
    }

    fn is_right_on_corrupted(
        &self,
        sandbox: &mut Sandbox<'_>,
        specimen: &Specimen,
        accessed_byte: u32,
    ) -> Result<bool, Error> {
        let is_store = is_store(self.instruction.op);
        let may_write =
            !is_load(self.instruction.op) || sandbox.map.writable.contains(&self.span.address);
        // A store must not make a neighbour's flip look valid; a load must see its own.
        let byte = match is_store {
            true => accessed_byte ^ (self.span.bytes / 2),
            false => accessed_byte + specimen.number % width(self.instruction.op).unwrap_or(1),
        };
        for corruption in specimen.corruptions.iter().filter(|each| each.byte == byte) {
            let is_right = match (self.run(sandbox, corruption.cells), corruption.decoded) {
                (Outcome::Crashed, _) => false,
                (Outcome::Faulted, decoded) => decoded.is_none(),
                (Outcome::Returned(..), None) if !is_store => false,
                (Outcome::Returned(_, cells), _) if !may_write && cells != corruption.cells => {
                    false
                }
                (Outcome::Returned(hart, cells), decoded) => {
                    let expected = self.expected_value(decoded.unwrap_or(specimen.value), &hart);
                    let left = sandbox.decode(cells, self.span)?;
                    expected.is_some() && (left == expected || left.is_none() && decoded.is_none())
                }
            };
            if !is_right {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The first routine that fails, with the reason. They share their code, so one is enough.
pub(crate) fn check_routines(
    sandbox: &mut Sandbox<'_>,
    reference: &Reference,
    operations: &[Op],
) -> Result<Option<(u32, String)>, Error> {
    let map = sandbox.map;
    let routines = Register::all().filter_map(|link| Some((link, map.perform[link.index()]?)));
    let mut routines = routines
        .filter(|&(link, _)| !matches!(link, Register::ZERO | Register::GP) && sandbox.has(link))
        .collect::<Vec<_>>()
        .into_iter()
        .cycle();
    let random = &mut Rng::with_seed(2);
    // Past the memory in use, a cell could fall on the runtime's own data.
    let is_in_use = |specimen: &&Specimen| {
        map.windows().any(|window| (window.start..window.end).contains(&specimen.span.address))
    };
    // What a conditional store does depends on what came before.
    for &op in operations.iter().filter(|op| !matches!(op, Op::ScW | Op::ScD)) {
        for specimen in reference.specimens(op).iter().filter(is_in_use) {
            let Some(routine) = routines.next() else { return Ok(None) };
            let address = specimen.address(width(op).unwrap_or(1));
            let byte = address - specimen.span.address;
            let call = Call::new(random, sandbox, op, address, routine);
            let plain = Call::new(random, sandbox, op, PLAIN_MEMORY + byte, routine);
            let place = if !call.is_right_on_valid(sandbox, reference, specimen)? {
                "a valid codeword"
            } else if !call.is_right_on_corrupted(sandbox, specimen, byte)? {
                "a word with a flipped bit"
            } else if !plain.is_right_on_plain(sandbox, specimen.value) {
                "plain memory"
            } else {
                continue;
            };
            let reason = format!("the runtime performs `{}` wrongly on {place}", op.mnemonic());
            return Ok(Some((routine.1, reason)));
        }
    }
    Ok(None)
}
