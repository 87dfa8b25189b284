//! A move to or from one cell of a bank.
//!
//! It is inline assembly whose text names the cell, so no pass can compute the cell at run time, and
//! one that is left over fails to assemble. To the optimiser it touches state that no pointer reaches.

use super::holders;
use memloom_llvm::ir::{Builder, Function, InlineAssembly, Module, Type, Value};
use memloom_plan::Plan;
use memloom_plan::windows::{Bank, Storage};
use std::sync::atomic::{AtomicU32, Ordering};

const PREFIX: &str = "memloom.window ";

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cell {
    /// Its position in the plan.
    pub bank: usize,
    pub number: u32,
}

#[derive(Clone, Copy)]
pub struct Move {
    pub cell: Cell,
    pub writes: bool,
    pub is_volatile: bool,
}

pub fn cell_type<'a>(module: &'a Module, bank: &Bank) -> Type<'a> {
    match bank.registers() {
        Some(registers) if registers.are_floating_point => module.float_type(8 * bank.cell_bytes),
        _ => module.integer_type(8 * bank.cell_bytes),
    }
}

impl Move {
    pub fn of(instruction: Value, banks: &[Bank]) -> Option<Self> {
        Self::parse(&instruction.called_assembly()?[0], banks)
    }

    /// Banks go by name, since their order may differ from file to file.
    pub fn parse(text: &str, banks: &[Bank]) -> Option<Self> {
        let mut words = text.strip_prefix(PREFIX)?.split(' ');
        let (verb, name, number) = (words.next()?, words.next()?, words.next()?.parse().ok()?);
        let bank = banks.iter().position(|bank| bank.name == name && number < bank.cell_count)?;
        let is_volatile = words.next() == Some("volatile");
        Some(Self { cell: Cell { bank, number }, writes: verb == "write", is_volatile })
    }

    fn assembly<'a>(
        self,
        builder: &Builder<'a>,
        bank: &Bank,
        (of, constraint): (Type<'a>, &str),
        value: Option<Value<'a>>,
    ) -> Value<'a> {
        let (verb, result, constraints) = match value {
            Some(_) => ("write", builder.module.void_type(), constraint.to_owned()),
            None => ("read", of, format!("={constraint}")),
        };
        // A number makes each read differ, which leaves it to `tidy` to say which are worth merging.
        static READS: AtomicU32 = AtomicU32::new(0);
        let manner = match self.is_volatile {
            true => " volatile".to_owned(),
            false if self.writes => String::new(),
            false => format!(" {}", READS.fetch_add(1, Ordering::Relaxed)),
        };
        let text = &format!("{PREFIX}{verb} {} {}{manner}", bank.name, self.cell.number);
        let assembly = InlineAssembly { text, constraints: &constraints, has_side_effects: true };
        let call = builder.assembly(assembly, result, value.as_slice());
        call.add_call_attribute("nounwind");
        if !self.is_volatile {
            call.touch_only_hidden_state(self.writes);
        }
        if !self.writes {
            call.define_result();
        }
        call
    }
}

impl Cell {
    /// Writes the value, which is of the [`cell_type`], or else reads one.
    pub fn transfer<'a>(
        self,
        builder: &Builder<'a>,
        banks: &[Bank],
        value: Option<Value<'a>>,
        is_volatile: bool,
    ) -> Value<'a> {
        let bank = &banks[self.bank];
        let constraint = bank.registers().map_or("r", |registers| &registers.constraint);
        let this = Move { cell: self, writes: value.is_some(), is_volatile };
        this.assembly(builder, bank, (cell_type(builder.module, bank), constraint), value)
    }
}

/// After an error, so that no move adds one from the assembler.
pub fn discard(module: &Module, banks: &[Bank]) {
    let instructions = module.functions().flat_map(Function::instructions);
    let moves: Vec<_> = instructions.filter(|&it| Move::of(it, banks).is_some()).collect();
    moves.into_iter().for_each(Value::erase);
}

/// Gives the moves the form that the code generator needs.
pub fn finish(module: &Module, function: Function, plan: &Plan) -> Result<(), String> {
    let (banks, word) = (super::banks(plan), module.word_type());
    let all = function.instructions().filter_map(|it| Some((it, Move::of(it, banks)?)));
    for (old, this) in all.collect::<Vec<_>>() {
        let (bank, builder) = (&banks[this.cell.bank], module.build_before(old));
        let value = || old.arguments().first().map(|&value| builder.resize(value, word, false));
        let new = match &bank.storage {
            Storage::Registers(_) if holders::holds(function, bank) => continue,
            Storage::Registers(_) => {
                discard(module, banks);
                let name = function.value().name();
                return Err(format!(
                    "`{name}` has taken in code of a function with the window `{}`",
                    bank.name
                ));
            }
            // `K` is a constant that fits `csrwi`.
            Storage::Csrs { .. } => {
                this.assembly(&builder, bank, (word, if this.writes { "rK" } else { "r" }), value())
            }
            Storage::Instructions(halves) => {
                let (number, count) = (this.cell.number as usize, halves.len());
                let name = &halves[number % count][usize::from(this.writes)];
                let instruction = plan.instructions.as_ref().and_then(|all| all.named(name));
                let instruction =
                    instruction.ok_or_else(|| format!("`{name}` is no instruction"))?;
                let register = word.integer((number / count) as u64);
                let arguments: Vec<_> = value().into_iter().chain([register]).collect();
                crate::instructions::emit(&builder, instruction, &arguments, true)?
            }
        };
        if !this.writes {
            old.replace_uses_with(builder.resize(new, old.type_of(), false));
        }
        old.erase();
    }
    Ok(())
}
