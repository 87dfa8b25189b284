//! The two checks that are made once for a program: its initial data and its runtime.
//!
//! Sites lean on the runtime's routines for every failure path, so those are run for real here:
//! each kind of access, through each routine in turn, on valid, corrupted and plain words, and
//! one of the program's own repeated loads of each form. The simulator, executing the same instruction on plain memory, says what should have happened.

use crate::Error;
use crate::access::{PlainBytes, Span, base_for, is_load, is_store, width};
use crate::code::Code;
use crate::image::Image;
use crate::memory_map::Window;
use crate::reference::{Reference, Specimen};
use crate::sandbox::{Cells, SCRATCH, Sandbox};
use fastrand::Rng;
use memloom_riscv::{Instruction, Op, Register};
use memloom_sim::{Bus, Hart};
use rustc_hash::FxHashSet;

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
    /// The instruction's base, which a load that is repeated may have overwritten.
    base: u64,
    /// Where the routine must return to.
    end: u32,
    span: Span,
}

enum Outcome {
    Returned(Box<Hart>, Cells),
    Faulted,
    /// It trapped, or wrote to memory that is none of its business.
    Crashed,
}

/// About to enter the routine, which finds its work at `back`.
fn random_hart(
    random: &mut Rng,
    sandbox: &Sandbox<'_>,
    (link, routine): (Register, u32),
    back: u32,
) -> Hart {
    let mut hart = sandbox.new_hart();
    for register in Register::all() {
        hart.set_float(register, random.u64(..));
        if register != Register::GP {
            hart.set(register, random.u64(..));
        }
    }
    hart.set(link, back.into());
    hart.set_interrupts_enabled(random.bool());
    hart.pc = routine;
    hart
}

impl Call {
    fn new(
        random: &mut Rng,
        sandbox: &Sandbox<'_>,
        op: Op,
        address: u32,
        (link, routine): (Register, u32),
    ) -> Self {
        let xlen = sandbox.map.xlen;
        let mut start = random_hart(random, sandbox, (link, routine), PERFORMED);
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
        let base = base_for(xlen, address.into(), instruction);
        start.set(rs1, base);
        let span = Span::around(xlen, address, width(op).unwrap_or(1));
        Self { start, link, instruction, base, end: PERFORMED + 4, span }
    }

    /// The program's own call, before the jump at `line`.
    fn repeating(
        random: &mut Rng,
        sandbox: &Sandbox<'_>,
        (code, line): (&Code, usize),
        address: u32,
    ) -> Option<Self> {
        let (map, repeat) = (sandbox.map, code.repeats.get(&line)?);
        let link = code.lines[line - 1].instruction()?.rd;
        let routine = (link, map.perform[link.index()]?);
        let mut start = random_hart(random, sandbox, routine, code.lines[line].address);
        let base = base_for(map.xlen, address.into(), repeat.load);
        let (register, value) = repeat.second.map_or((repeat.load.rs1, base), |second| {
            (second.rs1, base_for(map.xlen, u64::from(address) + u64::from(map.distance), second))
        });
        // Such a site is either at a fixed address, or unsound and reported as that.
        if [Register::ZERO, Register::GP, link].contains(&register) {
            return None;
        }
        start.set(register, value);
        let span = Span::around(map.xlen, address, width(repeat.load.op)?);
        Some(Self { start, link, instruction: repeat.load, base, end: repeat.resume, span })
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
        let returned = sandbox.run_to(&mut hart, self.end);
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
        plain.set(self.instruction.rs1, self.base);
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
    code: &Code,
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
    let operations = operations.iter().filter(|op| !matches!(op, Op::ScW | Op::ScD));
    let mut forms = FxHashSet::default();
    let repeats = code.repeats.iter().filter(|(_, repeat)| forms.insert(repeat.form));
    let repeats = repeats.map(|(&line, repeat)| (repeat.load.op, Some(line)));
    for (op, line) in operations.map(|&op| (op, None)).chain(repeats) {
        // A repeat differs only in how the runtime finds the load.
        let count = if line.is_some() { 1 } else { usize::MAX };
        for specimen in reference.specimens(op).iter().filter(is_in_use).take(count) {
            let Some(routine) = routines.next() else { return Ok(None) };
            let address = specimen.address(width(op).unwrap_or(1));
            let byte = address - specimen.span.address;
            let [Some(call), Some(plain)] = [address, PLAIN_MEMORY + byte].map(|at| match line {
                Some(line) => Call::repeating(random, sandbox, (code, line), at),
                None => Some(Call::new(random, sandbox, op, at, routine)),
            }) else {
                continue;
            };
            let place = if !call.is_right_on_valid(sandbox, reference, specimen)? {
                "a valid codeword"
            } else if !call.is_right_on_corrupted(sandbox, specimen, byte)? {
                "a word with a flipped bit"
            } else if !plain.is_right_on_plain(sandbox, specimen.value) {
                "plain memory"
            } else {
                continue;
            };
            let verb = if line.is_some() { "repeats" } else { "performs" };
            let reason = format!("the runtime {verb} `{}` wrongly on {place}", op.mnemonic());
            return Ok(Some((call.start.pc, reason)));
        }
    }
    Ok(None)
}
