//! `memloom run --stats`.

use anyhow::Result;
use memloom_inject::{Program, Table};
use memloom_records::instructions::{Access, Declared, EMULATOR, INSTRUCTIONS_SECTION, Memory};
use memloom_riscv::{Format, Op, Register, custom};
use memloom_sim::{Counts, Machine, RAM_START, Step};
use object::{Object, ObjectSection};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

/// A handler that takes more steps than this is not emulating one instruction.
const LONGEST_EMULATION: usize = 1 << 20;

/// An illegal instruction whose handler is running.
struct Emulation {
    pc: u32,
    /// What it counts as if the handler resumes behind it.
    own: Counts,
    /// What counts otherwise, by pc.
    handler: Vec<(u32, Counts)>,
    has_returned: bool,
}

pub struct Stats<'a> {
    program: &'a Program<'a>,
    /// `None` unless the program emulates.
    declared: Option<Vec<Declared>>,
    /// Until the run has reached it.
    main: Option<u32>,
    start_up: Counts,
    by_halfword: Table<Counts>,
    emulation: Option<Emulation>,
    emulated: u64,
    /// Values of `sp` outside this belong to other stacks, such as the runtime's or a task's.
    stack: Option<Range<u32>>,
    lowest: u64,
}

impl<'a> Stats<'a> {
    pub fn new(program: &'a Program<'a>) -> Result<Self> {
        let file = object::File::parse(program.elf)?;
        let section = file.section_by_name(INSTRUCTIONS_SECTION).map(|it| it.data()).transpose()?;
        let declared = Declared::parse_all(section.unwrap_or_default())?;
        Ok(Self {
            program,
            declared: program.address(EMULATOR).map(|_| declared),
            main: program.address("main"),
            start_up: Counts::default(),
            by_halfword: Table::default(),
            emulation: None,
            emulated: 0,
            stack: program.stack(),
            lowest: u64::MAX,
        })
    }

    /// Takes in the machine's log.
    pub fn count(&mut self, machine: &Machine) {
        let log = machine.log();
        let mut accesses = log.accesses.iter().filter(|access| !access.is_by_host).peekable();
        for (index, step) in (0..).zip(&log.steps) {
            let mut counts = Counts { instructions: 1, loads: 0, stores: 0 };
            while let Some(access) = accesses.next_if(|access| access.step == index) {
                *if access.is_store { &mut counts.stores } else { &mut counts.loads } += 1;
            }
            if self.emulation.is_none() && !step.traps
                || !self.follow_emulation(machine, step, counts)
            {
                self.add(step.pc, counts);
            }
        }
        for &(index, value) in &log.stack_pointers {
            // The first half of an address is no stack pointer, nor is a floating-point register.
            let instruction = log.steps[index as usize].instruction;
            if instruction.op.format() == Format::Upper
                || instruction.writes() != Some(Register::SP)
            {
                continue;
            }
            // Without symbols for it, the stack ends where `sp` first points.
            let stack = self.stack.get_or_insert(RAM_START..value as u32);
            if (stack.start.into()..=stack.end.into()).contains(&value) {
                self.lowest = self.lowest.min(value);
            }
        }
    }

    #[inline]
    fn add(&mut self, pc: u32, counts: Counts) {
        self.main.take_if(|main| *main == pc);
        match self.main {
            Some(_) => self.start_up += counts,
            None => *self.by_halfword.at((pc ^ RAM_START) / 2) += counts,
        }
    }

    /// Returns whether the step is, so far, a part of an emulated instruction.
    #[cold]
    fn follow_emulation(&mut self, machine: &Machine, step: &Step, counts: Counts) -> bool {
        let is_over = |it: &mut Emulation| it.has_returned || it.handler.len() > LONGEST_EMULATION;
        if let Some(over) = self.emulation.take_if(is_over) {
            // An interrupt may come between `mret` and the instruction that it returns to.
            let is_interrupted = machine.may_be_interrupted() && step.pc != over.pc;
            let has_resumed = step.pc == over.pc.wrapping_add(4) || is_interrupted;
            self.finish(over.has_returned && has_resumed, over);
        }
        if let Some(emulation) = &mut self.emulation {
            emulation.handler.push((step.pc, counts));
            emulation.has_returned = step.instruction.op == Op::Mret;
        } else if let Some(own) = self.emulated_counts(machine, step) {
            let handler = vec![(step.pc, counts)];
            self.emulation = Some(Emulation { pc: step.pc, own, handler, has_returned: false });
        }
        self.emulation.is_some()
    }

    /// `None` unless the step is a trap that the program may emulate.
    fn emulated_counts(&self, machine: &Machine, step: &Step) -> Option<Counts> {
        let declared = self.declared.as_ref().filter(|_| step.traps)?;
        let memory = match step.instruction.op.format() {
            Format::Csr | Format::CsrImmediate => Memory::None,
            _ => custom::decode(declared, machine.ram.load(step.pc, 4)? as u32)?.declared.memory,
        };
        let (loads, stores) = match memory {
            Memory::At(Access { loads, stores, .. }) => (loads.into(), stores.into()),
            Memory::None | Memory::Elsewhere => (0, 0),
        };
        Some(Counts { instructions: 1, loads, stores })
    }

    fn finish(&mut self, is_emulated: bool, emulation: Emulation) {
        if is_emulated {
            self.emulated += 1;
            self.add(emulation.pc, emulation.own);
        } else {
            emulation.handler.into_iter().for_each(|(pc, counts)| self.add(pc, counts));
        }
    }

    pub fn report(mut self, functions_shown: usize) -> String {
        if let Some(emulation) = self.emulation.take() {
            self.finish(false, emulation);
        }
        let (mut total, mut origins, mut functions) =
            (Counts::default(), BTreeMap::new(), BTreeMap::new());
        let entries = self.by_halfword.entries().filter(|(_, counts)| counts.instructions != 0);
        for (pc, counts) in entries.map(|(index, counts)| ((2 * index) ^ RAM_START, counts)) {
            let add = |rows: &mut BTreeMap<&'a str, Counts>, name| {
                *rows.entry(name).or_default() += counts
            };
            add(&mut origins, self.program.origin(pc));
            add(&mut functions, self.program.function(pc));
            total += counts;
        }
        let has_main = self.program.address("main").is_some();
        let parts = match has_main {
            true => vec![("start-up", self.start_up), ("from main", total)],
            false => vec![("from reset", total)],
        };
        let tables = [
            ("", parts),
            ("origin", largest(origins, usize::MAX)),
            ("function", largest(functions, functions_shown)),
        ];
        let mut text = String::new();
        for (title, rows) in tables.iter().filter(|(_, rows)| !rows.is_empty()) {
            let _ =
                writeln!(text, "{title:<28}{:>15}{:>15}{:>15}", "instructions", "loads", "stores");
            for (name, Counts { instructions, loads, stores }) in rows {
                let name = name.escape_debug().to_string();
                let _ = writeln!(text, "{name:<28}{instructions:>15}{loads:>15}{stores:>15}");
            }
            text.push('\n');
        }
        if self.declared.is_some() {
            let _ = writeln!(text, "emulated: {} instructions, each counted as one", self.emulated);
        }
        let peak = self.stack.map_or(0, |stack| u64::from(stack.end).saturating_sub(self.lowest));
        let cells = if self.program.cells.is_some() { ", and twice that in cells" } else { "" };
        text + &format!("peak stack: {peak} bytes{cells}\n")
    }
}

/// The first so many rows by their instructions, and one for the rest.
fn largest(rows: BTreeMap<&str, Counts>, shown: usize) -> Vec<(&str, Counts)> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.instructions));
    if rows.len() > shown {
        let mut rest = Counts::default();
        rows.drain(shown..).for_each(|(_, counts)| rest += counts);
        rows.push(("(the rest)", rest));
    }
    rows
}
