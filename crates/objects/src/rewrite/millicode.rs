//! libgcc's shared prologues and epilogues, `__riscv_save_N` and `__riscv_restore_N`.
//!
//! They need scratch registers like any code. The standard convention leaves `t3` to `t6` free
//! there, but compilers also use them for a local function's arguments, and keep values in them
//! across calls to one. So the routines are woven twice: a *roomy* version, which takes those
//! registers, for each caller that is shown not to need them, and a careful one for all others.

use super::decode::Code;
use super::graph::Graph;
use crate::elf::{Object, Symbol};
use memloom_riscv::Register;
use memloom_weaver::RegisterSet;
use object::elf;
use std::collections::HashMap;

const ROOMY_PREFIX: &str = "__memloom_roomy";
pub const T3_TO_T6: RegisterSet = RegisterSet(0xf000_0000);

fn is_careful(name: &str) -> bool {
    name.starts_with("__riscv_save_") || name.starts_with("__riscv_restore_")
}

/// If `name` is such a routine, what it may have changed when it jumps through `link`.
pub fn scratch(name: &str, link: Option<Register>) -> Option<RegisterSet> {
    let roomy = name.strip_prefix(ROOMY_PREFIX);
    let scratch = RegisterSet::from(Register::T1) | roomy.map_or(RegisterSet::NONE, |_| T3_TO_T6);
    // An epilogue follows a prologue, whose link was `t0`.
    let scratch = if link == Some(Register::RA) { scratch | Register::T0 } else { scratch };
    is_careful(roomy.unwrap_or(name)).then_some(scratch)
}

/// The original becomes the roomy version, so that the usual one has the debug information.
pub fn duplicate(object: &mut Object) {
    let is_routine = |symbol: &Symbol| symbol.bind == elf::STB_GLOBAL && is_careful(&symbol.name);
    let first = object.symbols.iter().filter(|each| is_routine(each)).find_map(|each| each.section);
    let Some(original) = first else { return };
    let copy = object.add_section(object.sections[original].clone());
    let mut copies = HashMap::new();
    for index in 0..object.symbols.len() {
        let symbol = &mut object.symbols[index];
        if symbol.section != Some(original) {
            continue;
        }
        let mut twin = Symbol { section: Some(copy), bind: elf::STB_LOCAL, ..symbol.clone() };
        if is_routine(symbol) {
            symbol.name.insert_str(0, ROOMY_PREFIX);
            // A program may bring its own, and still reach this file through the roomy names.
            twin.bind = elf::STB_WEAK;
        }
        copies.insert(index, object.add_symbol(twin));
    }
    for relocation in &mut object.sections[copy].relocations {
        relocation.symbol = copies.get(&relocation.symbol).copied().unwrap_or(relocation.symbol);
    }
}

pub fn is_called(object: &Object) -> bool {
    object.symbols.iter().any(|symbol| symbol.is_undefined() && is_careful(&symbol.name))
}

/// Sends each call that can spare the registers to the roomy version.
pub fn choose_versions(object: &mut Object, codes: &[Code], graph: &Graph) {
    let mut roomy_versions = HashMap::new();
    for (code, graph) in codes.iter().zip(&graph.sections) {
        for (unit, &live) in code.units.iter().zip(&graph.live_after) {
            if unit.link().is_none() || !(live & T3_TO_T6).is_empty() {
                continue;
            }
            for at in unit.relocations.clone() {
                let callee = object.sections[code.section].relocations[at].symbol;
                let symbol = &object.symbols[callee];
                if symbol.is_undefined() && is_careful(&symbol.name) {
                    let roomy = Symbol::undefined(&format!("{ROOMY_PREFIX}{}", symbol.name));
                    object.sections[code.section].relocations[at].symbol =
                        *roomy_versions.entry(callee).or_insert_with(|| object.add_symbol(roomy));
                }
            }
        }
    }
}
