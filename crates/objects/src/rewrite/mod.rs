//! Weaves the machine code of a relocatable object that the compiler did not weave.
//!
//! `decode` cuts each code section into units, `graph` finds functions, entries and live registers
//! across the whole object, `vet` looks for code that cannot move, `describe` hands each function
//! to the weaver, and `assemble` lays out and encodes the result. Symbols and debug information
//! then follow the moves.
//!
//! A section that cannot be rewritten soundly stays as it is and gets a record of the reason. The
//! audit reports that if the section is in the program, so an archive's unused members, and code
//! that the linker discards, fail nothing.

mod assemble;
mod decode;
mod describe;
mod graph;
mod records;
mod vet;

use crate::Error;
use crate::elf::Object;
use crate::moves::follow_moves;
use decode::Code;
use memloom_records::{Claim, Origin};
use memloom_riscv::Op;
use memloom_riscv::target::RiscV;
use memloom_weaver::{Codec, RegisterSet};
use std::collections::BTreeMap;

pub struct Options<'a> {
    pub target: &'a RiscV,
    pub codec: &'a Codec<Op>,
    /// What to call the object in a refusal.
    pub name: &'a str,
    /// It is part of the C library or libgcc, which keep to the calling convention and reach no
    /// device.
    pub is_library: bool,
    /// Registers that the user keeps for a purpose of their own.
    pub reserved: RegisterSet,
    /// If the object defines this symbol, a call to the runtime's boot routine comes first there.
    pub boot_at: Option<&'a str>,
    /// Deletes the compiler's range checks that are only for plain objects whose addresses escape.
    pub drops_optional_checks: bool,
}

/// Why a section cannot be rewritten, and where in it.
struct Refusal {
    offset: u32,
    reason: String,
}

/// Returns whether anything changed.
pub fn rewrite(object: &mut Object, options: &Options) -> Result<bool, Error> {
    if object.xlen != options.target.isa.xlen {
        let [found, wanted] = [object.xlen, options.target.isa.xlen].map(|xlen| 8 * xlen.bytes());
        return Err(Error::Unsupported(format!("an RV{found} object in an RV{wanted} program")));
    }
    let coverage = records::Coverage::read(object)?;
    let (mut codes, mut refusals) = (Vec::new(), BTreeMap::new());
    let landmarks = decode::landmarks(object);
    for (section, landmarks) in landmarks.iter().enumerate() {
        if object.sections[section].is_code() && !object.sections[section].data.is_empty() {
            match decode::decode(object, section, landmarks, &coverage) {
                Ok(code) => codes.push(code),
                Err(refusal) => drop(refusals.insert(section, refusal)),
            }
        }
    }
    if refusals.is_empty() && !codes.iter().any(Code::needs_weaving) {
        return Ok(false);
    }

    let graph = graph::Graph::of(object, &codes, &landmarks, options.is_library, &coverage);
    let mut layouts = BTreeMap::new();
    for (index, code) in codes.iter().enumerate().filter(|(_, code)| code.needs_weaving()) {
        match vet::vet(object, code, &graph.sections[index]) {
            Ok(()) => {
                let items = describe::weave(object, code, &graph.sections[index], options);
                layouts.insert(code.section, assemble::Layout::of(object, code, items));
            }
            Err(refusal) => drop(refusals.insert(code.section, refusal)),
        }
    }
    follow_moves(
        object,
        &layouts.iter().map(|(&section, layout)| (section, layout.moves())).collect(),
    )?;
    let mut writer = records::Writer::new(object);
    let mut externals = assemble::Externals::of(object);
    for (&section, layout) in &layouts {
        // The layout marks its data afresh, since some of what was marked has proved to be code.
        for landmark in &landmarks[section] {
            let name = &mut object.symbols[landmark.symbol].name;
            if name.starts_with("$d") {
                name.insert_str(0, ".L");
            }
        }
        layout.install(object, &mut writer, &mut externals);
    }
    // Code was added on the assumption that the linker leaves bases and offsets as they are.
    for section in object.sections.iter_mut().filter(|section| section.is_code()) {
        assemble::forbid_address_relaxation(&mut section.relocations);
    }
    for (section, refusal) in refusals {
        let place = vet::name_place(object, section, refusal.offset, &landmarks[section]);
        let reason = format!("cannot rewrite {}, {place}: {}", options.name, refusal.reason);
        let range =
            [0, object.sections[section].data.len() as u32].map(|at| object.add_label(section, at));
        let origin = if options.is_library { Origin::Library } else { Origin::Object };
        writer.add(object, Claim::Refused { reason }, origin, range);
    }
    Ok(true)
}
