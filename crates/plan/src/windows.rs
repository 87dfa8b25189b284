//! Register windows.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Windows {
    pub banks: Vec<Bank>,
}

/// A row of cells. A cell is what one instruction moves: a register, or half of a wide one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bank {
    pub name: String,
    pub cell_count: u32,
    pub cell_bytes: u32,
    pub storage: Storage,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Storage {
    /// One for each cell.
    Csrs {
        first: u32,
    },
    /// For each cell of a register, the custom instructions that read and write it.
    Instructions(Vec<[String; 2]>),
    Registers(Registers),
}

/// Ordinary callee-saved registers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Registers {
    /// One for each cell, as the manuals call them.
    pub spellings: Vec<String>,
    /// These and the class are as LLVM calls them.
    pub names: Vec<String>,
    pub class: String,
    /// What asks for that class in inline assembly.
    pub constraint: String,
    pub are_floating_point: bool,
}

impl Bank {
    pub fn bytes(&self) -> u64 {
        u64::from(self.cell_count * self.cell_bytes)
    }

    pub fn registers(&self) -> Option<&Registers> {
        if let Storage::Registers(registers) = &self.storage { Some(registers) } else { None }
    }
}
