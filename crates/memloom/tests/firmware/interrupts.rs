//! An interrupt at every instruction of each kind of woven sequence.
//!
//! A sweep runs a subject of `conflicts.c` once for each instruction that it executes, and raises
//! an interrupt before that one. As in hardware, it stays pending while interrupts are masked.
//! Each conflict is also swept with the masking taken out, and must then go wrong.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memloom_records::Layout::{self, Interleaved, Split};
use memloom_records::symbols;
use memloom_riscv::{Instruction, Op, Register};
use memloom_sim::{Bus, Hart, RETURN_SENTINEL, Trap};

use crate::machine::{LIMIT, Machine};
use crate::program::{Program, RV32, RV32_WITH_DOUBLES, RV64, Target};

const MSTATUS: i32 = 0x300;
const MSCRATCH: i32 = 0x340;
const MEPC: i32 = 0x341;
/// In `mstatus`: the trap came from machine mode, with interrupts enabled.
const TRAP_STATE: u64 = 0x1880;

const CALLED: &str = "called.c";
const STATEFUL: &[&str] = &["mask", "counter"];
const WHOLE_WORD: &[&str] = &["an", "correct", "mask", "counter", CALLED];
const ALL: &[&str] = &["duplicate", "an", "correct", "mask", "counter", CALLED];

crate::tests! { survives_every_interrupt:
    duplicate_split(RV32, "duplicate", Split);
    duplicate_interleaved(RV32, "duplicate", Interleaved);
    an_split(RV32, "an", Split);
    an_interleaved(RV32, "an", Interleaved);
    correct_split(RV32, "correct", Split);
    correct_interleaved(RV32, "correct", Interleaved);
    mask_split(RV32, "mask", Split);
    mask_interleaved(RV32, "mask", Interleaved);
    counter_split(RV32, "counter", Split);
    counter_interleaved(RV32, "counter", Interleaved);
    called_split(RV32, CALLED, Split);
    called_interleaved(RV32, CALLED, Interleaved);
    doubles_duplicate_split(RV32_WITH_DOUBLES, "duplicate", Split);
    doubles_an_interleaved(RV32_WITH_DOUBLES, "an", Interleaved);
    rv64_duplicate_interleaved(RV64, "duplicate", Interleaved);
    rv64_mask_split(RV64, "mask", Split);
}

struct Conflict {
    name: String,
    /// The policies under which it goes wrong without masking.
    needs_masking: &'static [&'static str],
    starts_damaged: bool,
}

fn conflicts(target: Target, policy: &str) -> Vec<Conflict> {
    let mut conflicts = Vec::new();
    let mut add = |name: &str, needs_masking| {
        let starts_damaged = name.starts_with("repair");
        conflicts.push(Conflict { name: name.to_owned(), needs_masking, starts_damaged });
    };
    // A codec that detects a torn load has the runtime load again, so it needs no masking there.
    let unchecked = &["mask", CALLED];
    let word_bits = 8 * target.word_bytes;
    for bits in [8, 16, 32, 64].into_iter().filter(|&bits| bits <= word_bits) {
        add(&format!("volatile_load_{bits}"), unchecked);
        add(&format!("volatile_store_{bits}"), ALL);
        if bits < word_bits {
            add(&format!("neighbour_load_{bits}"), unchecked);
            add(&format!("neighbour_store_{bits}"), WHOLE_WORD);
        }
    }
    add("interrupted_string", unchecked);
    add("string_in_handler", &["mask"]);
    add("separate_words", &["mask", "counter", CALLED]);
    for name in ["amo", "reservation", "abandoned_reservation", "emergency_spill"] {
        add(name, ALL);
    }
    add("atomic_byte", WHOLE_WORD);
    add("context_switch", ALL);
    add("range_check", WHOLE_WORD);
    if policy == "correct" {
        for name in ["repair_and_store", "repair_and_neighbour", "repair_twice"] {
            add(name, ALL);
        }
    }
    if target == RV32_WITH_DOUBLES {
        add("separate_doubles", ALL);
        add("volatile_double", ALL);
    }
    conflicts
}

fn survives_every_interrupt(target: Target, policy: &str, layout: Layout) -> Result<()> {
    let program = Program::build(target, Some((policy, layout)), ["conflicts.c", "registers.S"])?;
    let mut machine = Machine::boot(&program)?;
    let fresh_cells = STATEFUL.contains(&policy).then(|| second_cells(&program)).transpose()?;
    let (conflicts, mut instructions) = (conflicts(target, policy), 0);
    for conflict in &conflicts {
        let name = &conflict.name;
        let sweep = Sweep::new(&program, &machine, conflict, fresh_cells.as_ref())?;
        machine.bus.patch = None;
        instructions += sweep.run(&mut machine).with_context(|| name.clone())?;
        if conflict.needs_masking.contains(&policy) {
            machine.bus.patch = Some(without_masking);
            let at_the_start = sweep.trial(&mut machine, 0);
            at_the_start.with_context(|| format!("the patch alone breaks {name}"))?;
            ensure!(sweep.run(&mut machine).is_err(), "{name} passes even without masking");
        }
    }
    println!("{} conflicts, {instructions} instructions", conflicts.len());
    Ok(())
}

/// The masking instruction still reads `mstatus`, so that the one that restores it does nothing.
fn without_masking(instruction: Instruction) -> Instruction {
    match instruction {
        Instruction { op: Op::Csrrci, imm: MSTATUS, .. } => {
            Instruction { rs1: Register::ZERO, ..instruction }
        }
        other => other,
    }
}

fn second_cells(program: &Program) -> Result<HashSet<u32>> {
    let start = program.elf.address(symbols::PROTECTED_START)?;
    let words = start..program.elf.address(symbols::PROTECTED_END)?;
    words.step_by(program.word_bytes.into()).map(|word| Ok(program.cells_at(word)?[1])).collect()
}

/// When the hart took the interrupt.
struct Delivery {
    after: u64,
    was_last: bool,
}

struct Sweep<'a> {
    start: Hart,
    subject: u32,
    handler: u32,
    holds: u32,
    trap_entry: u32,
    damaged_cell: Option<u32>,
    /// Cells that hold a mask or a count, of which none may come twice.
    fresh_cells: Option<&'a HashSet<u32>>,
}

impl<'a> Sweep<'a> {
    fn new(
        program: &Program,
        machine: &Machine,
        conflict: &Conflict,
        fresh_cells: Option<&'a HashSet<u32>>,
    ) -> Result<Self> {
        let part = |part: &str| program.elf.address(&format!("{}_{part}", conflict.name));
        Ok(Self {
            start: machine.hart.clone(),
            subject: part("subject")?,
            handler: part("handler")?,
            holds: part("holds")?,
            trap_entry: program.elf.address("trap_entry")?,
            damaged_cell: conflict.starts_damaged.then_some(program.cells("shared")?[0]),
            fresh_cells,
        })
    }

    /// Returns how many instructions the subject takes.
    fn run(&self, machine: &mut Machine) -> Result<u64> {
        let mut delay = 0;
        loop {
            let trial = self.trial(machine, delay);
            let Delivery { after, was_last } =
                trial.with_context(|| format!("with an interrupt after {delay} instructions"))?;
            if was_last {
                return Ok(after);
            }
            // One raised while this one was pending would make the very same trial.
            delay = after + 1;
        }
    }

    fn trial(&self, machine: &mut Machine, delay: u64) -> Result<Delivery> {
        let outcome = self.interrupt_subject(machine, delay);
        machine.bus.undo_stores();
        machine.hart = self.start.clone();
        outcome.map_err(|error| match error.downcast_ref::<Trap>() {
            Some(&trap) if machine.bus.is_fault(trap) => anyhow!("a false alarm"),
            _ => error,
        })
    }

    fn interrupt_subject(&self, machine: &mut Machine, delay: u64) -> Result<Delivery> {
        let Machine { hart, bus } = machine;
        if let Some(cell) = self.damaged_cell {
            let byte = bus.load(cell, 1).context("the cell is not in memory")?;
            bus.store(cell, 1, byte ^ 4);
        }
        hart.pc = self.subject;
        hart.set(Register::RA, RETURN_SENTINEL.into());
        hart.set_interrupts_enabled(true);
        let has_ended = |hart: &Hart| hart.pc == RETURN_SENTINEL;
        let after = run_until(machine, |hart, executed| {
            has_ended(hart) || executed >= delay && hart.interrupts_enabled()
        })?;
        let was_last = has_ended(&machine.hart);
        ensure!(machine.hart.interrupts_enabled(), "the subject left interrupts masked");
        self.interrupt(machine)?;
        run_until(machine, |hart, _| has_ended(hart))?;
        ensure!(machine.hart.interrupts_enabled(), "the subject left interrupts masked");

        if let Some(cells) = self.fresh_cells {
            let mut seen = HashSet::new();
            let mut stores =
                machine.bus.stores.iter().filter(|store| cells.contains(&store.address));
            ensure!(stores.all(|store| seen.insert(store.after)), "a mask or a count came twice");
            ensure!(!seen.is_empty(), "no second cell was stored");
        }
        ensure!(machine.call(self.holds, &[])?[0] == 1, "a value is wrong, or an update is lost");
        Ok(Delivery { after, was_last })
    }

    fn interrupt(&self, machine: &mut Machine) -> Result<()> {
        let before = machine.hart.clone();
        change_control_register(machine, Op::Csrrw, MEPC, before.pc.into())?;
        change_control_register(machine, Op::Csrrw, MSCRATCH, self.handler.into())?;
        change_control_register(machine, Op::Csrrs, MSTATUS, TRAP_STATE)?;
        machine.hart.set_interrupts_enabled(false);
        machine.hart.pc = self.trap_entry;
        run_until(machine, |hart, _| hart.interrupts_enabled())?;

        let after = &machine.hart;
        ensure!(after.pc == before.pc, "the handler enabled interrupts, at {:#x}", after.pc);
        for register in Register::all() {
            ensure!(after.get(register) == before.get(register), "the trap changed {register}");
            let is_kept = after.get_float(register) == before.get_float(register);
            ensure!(is_kept, "the trap changed {}", register.name(true));
        }
        Ok(())
    }
}

/// Returns how many instructions that took.
fn run_until(machine: &mut Machine, is_done: impl Fn(&Hart, u64) -> bool) -> Result<u64> {
    for executed in 0..LIMIT {
        if is_done(&machine.hart, executed) {
            return Ok(executed);
        }
        machine.hart.step(&mut machine.bus)?;
    }
    bail!("the program hangs")
}

fn change_control_register(machine: &mut Machine, op: Op, number: i32, value: u64) -> Result<()> {
    let Machine { hart, bus } = machine;
    let kept = hart.get(Register::T0);
    hart.set(Register::T0, value);
    hart.execute(
        bus,
        Instruction::new(op, Register::ZERO, Register::T0, Register::ZERO, number),
        0,
    )?;
    hart.set(Register::T0, kept);
    Ok(())
}
