//! How much memory a program takes, by its section headers.

use memloom_records::symbols::{
    DISTANCE, PROTECTED_END, PROTECTED_START, RUNTIME_END, RUNTIME_START,
};
use memloom_testkit::{Elf, Section};

/// The second cells of the image. Those of `.bss` have no section: start-up writes them.
const SECOND_CELLS: &str = ".memloom.second";
/// Their sizes are the user's choice, not the program's.
const RESERVES: [&str; 2] = [".memloom.heap", ".memloom.stack"];

/// In bytes.
pub struct Size {
    pub code: usize,
    /// The part of the code that every program with this codec has.
    pub runtime: usize,
    /// All that the file loads, and a board would keep in flash.
    pub image: usize,
    /// Writable static objects, with the second cells of those that are protected.
    pub static_ram: usize,
}

impl Size {
    pub fn of(elf: &Elf) -> Self {
        let total = |copies: &dyn Fn(&Section) -> usize| {
            elf.sections().iter().map(|section| copies(section) * section.addresses.len()).sum()
        };
        let protected =
            match [DISTANCE, PROTECTED_START, PROTECTED_END].map(|name| elf.address(name)) {
                [Ok(_), Ok(start), Ok(end)] => start..end,
                _ => 0..0,
            };
        let copies_in_ram = |section: &Section| {
            let holds_variables = section.is_writable
                && !section.name.starts_with(SECOND_CELLS)
                && !RESERVES.contains(&section.name.as_str());
            let cells = if protected.contains(&section.addresses.start) { 2 } else { 1 };
            if holds_variables { cells } else { 0 }
        };
        Self {
            code: total(&|section| section.is_executable.into()),
            runtime: match [RUNTIME_START, RUNTIME_END].map(|name| elf.address(name)) {
                [Ok(start), Ok(end)] => (start..end).len(),
                _ => 0,
            },
            image: total(&|section| section.is_loaded().into()),
            static_ram: total(&copies_in_ram),
        }
    }
}
