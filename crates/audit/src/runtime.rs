//! The two checks that are made once for a program: its initial data and its runtime.
//!
//! Sites lean on the runtime's routines for every failure path, so those are run for real here:
//! each kind of access, through each routine in turn, on valid, corrupted and plain words. The
//! simulator, executing the same instruction on plain memory, says what should have happened.

use crate::Error;
use crate::code::Code;
use crate::image::Image;
use crate::reference::{Cells, PlainWord, SCRATCH, Sandbox, Specimen, displacement, width};
use fastrand::Rng;
use memloom_riscv::{Instruction, Memory, Op, Register};
use memloom_sim::{Bus, Hart};

/// Where the instruction to be performed is put, and a plain word for it to access.
const PERFORMED: u32 = SCRATCH + 0x100;
const PLAIN_WORD: u32 = SCRATCH + 0x200;

/// The first word of each run of initial data that is not a codeword, with the reason.
pub(crate) fn check_data(
    image: &Image<'_>,
    sandbox: &mut Sandbox<'_>,
) -> Result<Vec<(u32, String)>, Error> {
    let layout = sandbox.layout;
    let (mut problems, mut in_bad_run) = (Vec::new(), false);
    for word in (layout.protected_start..layout.fill_start).step_by(4) {
        let (Some(first), Some(second)) = (image.word(word), image.word(word + layout.distance))
        else {
            problems.push((word, "the image does not hold both cells of this initial data".into()));
            break;
        };
        // Decoding alone would let a word pass that the codec has to repair.
        let is_codeword = match sandbox.decode([first, second], word)? {
            Some(value) => sandbox.encode(value, word)? == [first, second],
            None => false,
        };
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

/// A call of one routine, ready to be made on different cells.
struct Call {
    start: Hart,
    link: Register,
    instruction: Instruction,
    word: u32,
}

enum Outcome {
    Returned(Box<Hart>, Cells),
    Faulted,
    Crashed,
}

impl Call {
    fn new(
        random: &mut Rng,
        sandbox: &Sandbox<'_>,
        op: Op,
        address: u32,
        routine: (Register, u32),
    ) -> Self {
        let (link, mut start) = (routine.0, Hart::default());
        Register::all().for_each(|register| start.set(register, random.u32(..)));
        let mut operand = |is_present: bool| loop {
            let register = Register::from_field(random.u32(5..32));
            if register != link {
                break if is_present { register } else { Register::ZERO };
            }
        };
        let format = op.format();
        let (rd, rs1, rs2) = (operand(format.has_rd()), operand(true), operand(format.has_rs2()));
        let is_atomic = matches!(op.memory(), Some(Memory::Atomic { .. }));
        let offset = if is_atomic { 0 } else { random.i32(-2048..2048) };
        let instruction = Instruction::new(op, rd, rs1, rs2, offset);
        start.set(rs1, address.wrapping_sub(displacement(instruction)));
        start.set(Register::GP, sandbox.layout.distance);
        start.set(link, PERFORMED);
        start.set_interrupts_enabled(random.bool());
        start.pc = routine.1;
        Self { start, link, instruction, word: address & !3 }
    }

    fn run(&self, sandbox: &mut Sandbox<'_>, cells: Cells) -> Outcome {
        let addresses = [self.word, self.word.wrapping_add(sandbox.layout.distance)];
        sandbox.store(PERFORMED, 4, self.instruction.to_word().unwrap_or_default());
        for (address, cell) in addresses.into_iter().zip(cells) {
            sandbox.store(address, 4, cell);
        }
        let mut hart = self.start.clone();
        match sandbox.run_to(&mut hart, PERFORMED + 4) {
            Ok(true) => {
                let cells = addresses.map(|address| sandbox.load(address, 4).unwrap_or_default());
                Outcome::Returned(Box::new(hart), cells)
            }
            Ok(false) => Outcome::Faulted,
            Err(_) => Outcome::Crashed,
        }
    }

    /// What the word should become if it held `value`; `None` if `hart` is not as it should be.
    fn expected_word(&self, value: u32, hart: &Hart) -> Option<u32> {
        let (mut plain, mut memory) = (self.start.clone(), PlainWord { address: self.word, value });
        plain.execute(&mut memory, self.instruction, 4).ok()?;
        let mut kept = Register::all().filter(|&register| register != self.link);
        let agrees = kept.all(|register| hart.get(register) == plain.get(register))
            && hart.interrupts_enabled() == plain.interrupts_enabled();
        agrees.then_some(memory.value)
    }

    fn is_right_on_plain(&self, sandbox: &mut Sandbox<'_>, value: u32) -> bool {
        let unrelated = value.rotate_left(7);
        matches!(self.run(sandbox, [value, unrelated]), Outcome::Returned(hart, [first, second])
            if self.expected_word(value, &hart) == Some(first) && second == unrelated)
    }

    fn is_right_on_valid(
        &self,
        sandbox: &mut Sandbox<'_>,
        specimen: &Specimen,
    ) -> Result<bool, Error> {
        let Outcome::Returned(hart, cells) = self.run(sandbox, specimen.cells) else {
            return Ok(false);
        };
        let Some(value) = self.expected_word(specimen.value, &hart) else { return Ok(false) };
        Ok(cells == sandbox.encode(value, self.word)?)
    }

    fn is_right_on_corrupted(
        &self,
        sandbox: &mut Sandbox<'_>,
        specimen: &Specimen,
        accessed_byte: u32,
    ) -> Result<bool, Error> {
        let is_store = matches!(self.instruction.op.memory(), Some(Memory::Store { .. }));
        // A store must not make a neighbour's flip look valid; a load must see its own.
        let byte = if is_store { accessed_byte ^ 2 } else { accessed_byte };
        for corruption in specimen.corruptions.iter().filter(|each| each.byte == byte) {
            let is_right = match (self.run(sandbox, corruption.cells), corruption.decoded) {
                (Outcome::Crashed, _) => false,
                (Outcome::Faulted, decoded) => decoded.is_none(),
                (Outcome::Returned(..), None) if !is_store => false,
                (Outcome::Returned(hart, cells), decoded) => {
                    let expected = self.expected_word(decoded.unwrap_or(specimen.value), &hart);
                    let left = sandbox.decode(cells, self.word)?;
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

/// Every load and store, and the atomics that the program has. `sc.w` depends on what came before.
fn operations_to_try(code: &Code) -> Vec<Op> {
    let mut operations = vec![Op::Lw, Op::Lh, Op::Lhu, Op::Lb, Op::Lbu, Op::Sw, Op::Sh, Op::Sb];
    for op in code.lines.iter().filter_map(|line| Some(line.instruction()?.op)) {
        if op.memory().is_some() && op != Op::ScW && !operations.contains(&op) {
            operations.push(op);
        }
    }
    operations
}

/// The first routine that fails, with the reason. They share their code, so one is enough.
pub(crate) fn check_routines(
    code: &Code,
    sandbox: &mut Sandbox<'_>,
    specimens: &[Specimen],
) -> Result<Option<(u32, String)>, Error> {
    let layout = sandbox.layout;
    let routines = Register::all().filter_map(|link| Some((link, layout.perform[link.index()]?)));
    let mut routines = routines
        .filter(|&(link, _)| !matches!(link, Register::ZERO | Register::GP))
        .collect::<Vec<_>>()
        .into_iter()
        .cycle();
    let random = &mut Rng::with_seed(2);
    for op in operations_to_try(code) {
        let bytes = width(Instruction { op, ..crate::code::NOP }).unwrap_or(4);
        // Past the memory in use, a second cell could fall on the runtime's own data.
        for specimen in specimens.iter().filter(|each| each.word < layout.protected_end) {
            let Some(routine) = routines.next() else { return Ok(None) };
            let address = specimen.address(bytes);
            let call = Call::new(random, sandbox, op, address, routine);
            let plain = Call::new(random, sandbox, op, PLAIN_WORD + address % 4, routine);
            let place = if !call.is_right_on_valid(sandbox, specimen)? {
                "a valid codeword"
            } else if !call.is_right_on_corrupted(sandbox, specimen, address % 4)? {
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
