//! Weaves the machine code of a relocatable object that the compiler did not weave.
//!
//! `decode` cuts each code section into units, `graph` finds functions, entries and live registers
//! across the whole object, `vet` looks for code that cannot move, `describe` hands each function
//! to the weaver, `layout` places the result and `assemble` encodes it. Symbols and debug
//! information then follow the moves. What is woven in is a codec, or hooks (`observe`); a program
//! with both passes through twice, hooks first.
//!
//! A section that cannot be rewritten soundly stays as it is and gets a record of the reason. The
//! audit reports that if the section is in the program, so an archive's unused members, and code
//! that the linker discards, fail nothing.

mod assemble;
mod checks;
mod decode;
mod describe;
mod folded;
mod graph;
mod layout;
mod millicode;
mod observe;
pub(crate) mod records;
mod shared;
mod vet;

pub use observe::{Hook, Observer, Owner, Watcher};
pub use shared::shared_routines;

use crate::Error;
use crate::elf::{Object, Symbol};
use crate::moves::{Place, follow_moves};
use decode::{Code, Kind, Landmark};
use graph::{Graph, Trust};
use layout::Layout;
use memloom_records::instructions::Declared;
use memloom_records::{Claim, Origin};
use memloom_riscv::Op;
use memloom_riscv::target::RiscV;
use memloom_weaver::{Codec, RegisterSet};
use object::elf;
use observe::table::Tables;
use observe::{Linked, Sources, Tags};
use std::collections::BTreeMap;

/// What goes into the code.
#[derive(Clone, Copy)]
pub enum Weaving<'a> {
    Codec {
        codec: &'a Codec<Op>,
        /// Deletes the compiler's range checks that are only for plain objects whose addresses escape.
        drops_optional_checks: bool,
    },
    Hooks(&'a Observer<'a>),
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub target: &'a RiscV,
    pub weaving: Weaving<'a>,
    pub custom: &'a [Declared],
    /// What to call the object in a refusal.
    pub name: &'a str,
    pub owner: Owner,
    /// Registers that the user keeps for a purpose of their own.
    pub reserved: RegisterSet,
    /// If the object defines this symbol, a call to the runtime's boot routine comes first there.
    pub boot_at: Option<&'a str>,
}

impl Options<'_> {
    fn observer(&self) -> Option<&Observer<'_>> {
        if let Weaving::Hooks(observer) = self.weaving { Some(observer) } else { None }
    }
}

/// Why a section cannot be rewritten, and where in it.
struct Refusal {
    offset: u32,
    reason: String,
}

/// Returns whether anything changed.
pub fn rewrite(object: &mut Object, options: &Options) -> Result<bool, Error> {
    let has_changed = weave(object, options)?;
    if options.observer().is_none_or(|observer| observer.is_encoded_next) {
        return Ok(has_changed);
    }
    // With no audit to follow, the link checks by these that no code has come by another way.
    let mut writer = records::Writer::new(object);
    for section in 0..object.sections.len() {
        if object.sections[section].is_code() {
            writer.add_whole(object, Claim::Woven, Origin::Object, section);
        }
    }
    Ok(true)
}

fn weave(object: &mut Object, options: &Options) -> Result<bool, Error> {
    let is_library = options.owner == Owner::Library;
    if object.xlen != options.target.isa.xlen {
        let [found, wanted] = [object.xlen, options.target.isa.xlen].map(|xlen| 8 * xlen.bytes());
        return Err(Error::Unsupported(format!("an RV{found} object in an RV{wanted} program")));
    }
    // A linker would otherwise form addresses from `gp`, or change bases that woven code relies on.
    let mut has_changed = false;
    for section in object.sections.iter_mut().filter(|section| section.is_code()) {
        has_changed |= assemble::forbid_address_relaxation(&mut section.relocations);
    }
    if is_library {
        millicode::duplicate(object);
    }
    let coverage = records::Coverage::read(object)?;
    let landmarks = decode::landmarks(object);
    let (mut codes, mut refusals) = (Vec::new(), BTreeMap::new());
    for (section, landmarks) in landmarks.iter().enumerate() {
        if object.sections[section].is_code() && !object.sections[section].data.is_empty() {
            match decode::decode(object, section, landmarks, &coverage, options.custom) {
                Ok(code) => codes.push(code),
                Err(refusal) => drop(refusals.insert(section, refusal)),
            }
        }
    }
    mark_boot(object, &mut codes, &refusals, options)?;
    let mut unchecked = Vec::new();
    let drops_checks =
        matches!(options.weaving, Weaving::Codec { drops_optional_checks: true, .. });
    for code in codes.iter_mut().filter(|_| drops_checks) {
        unchecked.extend(checks::drop_optional(object, code, &coverage));
    }
    if options.observer().is_some() {
        mark_main(object, &mut codes);
    }
    if options.observer().is_some() && options.owner == Owner::Policy {
        return Ok(has_changed);
    }
    let calls_millicode = millicode::is_called(object);
    if refusals.is_empty() && !calls_millicode && !codes.iter().any(Code::changes) {
        return Ok(has_changed);
    }

    // Also in code that stays, since its calls tell which registers are live elsewhere.
    for code in &mut codes {
        if let Err(refusal) = folded::relocate_distances(object, code)
            && code.changes()
        {
            refusals.insert(code.section, refusal);
        }
    }
    let trust = Trust::of(object, is_library, &coverage);
    if calls_millicode {
        let trust = Trust { woven_code: true, ..trust };
        let graph = Graph::of(object, &codes, &landmarks, &coverage, trust);
        millicode::choose_versions(object, &codes, &graph);
    }
    let graph = Graph::of(object, &codes, &landmarks, &coverage, trust);
    let linked = options.observer().map(|_| Linked::of(object));
    let tags = options.observer().map(|_| Tags::read(object)).transpose()?.unwrap_or_default();
    let mut sources = options.observer().map(|observer| Sources {
        object,
        observer,
        owner: options.owner,
        coverage: &coverage,
        landmarks: &landmarks,
        lines: linked.as_ref().and_then(Linked::lines),
        tags: &tags,
        ids: Default::default(),
        table: Vec::new(),
    });
    let mut layouts = BTreeMap::new();
    for (code, graph) in codes.iter().zip(&graph.sections) {
        if !code.changes() || refusals.contains_key(&code.section) {
            continue;
        }
        match vet::vet(object, code, graph, &coverage, options.weaving) {
            Ok(()) => {
                let items =
                    describe::weave(object, code, graph, &coverage, options, sources.as_mut());
                layouts.insert(code.section, Layout::of(object, code, items));
            }
            Err(refusal) => drop(refusals.insert(code.section, refusal)),
        }
    }
    for site in unchecked.into_iter().filter(|site| layouts.contains_key(&site.section)) {
        site.clear_range_check(object);
    }
    let mut writer = records::Writer::new(object);
    let mut tables = Tables::named(options.observer().map_or("", |it| it.table_section));
    install(object, &layouts, &landmarks, &coverage, &mut writer, &mut tables)?;
    for (section, refusal) in refusals {
        let place =
            name_place(object, Place { section, offset: refusal.offset }, &landmarks[section]);
        let reason = format!("cannot rewrite {}, {place}: {}", options.name, refusal.reason);
        let origin = if is_library { Origin::Library } else { Origin::Object };
        writer.add_whole(object, Claim::Refused { reason }, origin, section);
    }
    Ok(true)
}

/// Such as "`copy`+0x1c (from copy.S)".
fn name_place(object: &Object, place: Place, landmarks: &[Landmark]) -> String {
    let (name, start) = decode::enclosing(object, place, landmarks);
    let file = object.source_file().map(|file| format!(" (from {file})")).unwrap_or_default();
    format!("`{name}`+{:#x}{file}", place.offset - start)
}

fn mark_main(object: &Object, codes: &mut [Code]) {
    for main in object.symbols.iter().filter(|symbol| observe::is_main(symbol)) {
        if let Some(code) = codes.iter_mut().find(|code| Some(code.section) == main.section) {
            code.main = Some(main.value);
        }
    }
}

fn mark_boot(
    object: &Object,
    codes: &mut [Code],
    refusals: &BTreeMap<usize, Refusal>,
    options: &Options,
) -> Result<(), Error> {
    let is_entry = |symbol: &&Symbol| {
        Some(&*symbol.name) == options.boot_at
            && symbol.bind != elf::STB_LOCAL
            && !symbol.is_undefined()
    };
    let Some(entry) = object.symbols.iter().find(is_entry) else { return Ok(()) };
    // The refusal fails the link, and says more.
    if entry.section.is_some_and(|section| refusals.contains_key(&section)) {
        return Ok(());
    }
    let code = codes.iter_mut().find(|code| Some(code.section) == entry.section);
    let marked = code.and_then(|code| {
        code.unit_at(entry.value).filter(|&unit| code.units[unit].kind != Kind::Data)?;
        Some(code.boot.insert(entry.value))
    });
    let name = &entry.name;
    let complaint =
        || Error::Unsupported(format!("the entry point `{name}`, which is no instruction,"));
    marked.map(drop).ok_or_else(complaint)
}

fn install(
    object: &mut Object,
    layouts: &BTreeMap<usize, Layout>,
    landmarks: &[Vec<Landmark>],
    coverage: &records::Coverage,
    writer: &mut records::Writer,
    tables: &mut Tables,
) -> Result<(), Error> {
    let moves = layouts.iter().map(|(&section, layout)| (section, layout.moves()));
    follow_moves(object, &moves.collect())?;
    let mut externals = assemble::Externals::of(object);
    for (&section, layout) in layouts {
        // The layout marks its data afresh, since some of what was marked has proved to be code.
        for landmark in &landmarks[section] {
            let name = &mut object.symbols[landmark.symbol].name;
            if name.starts_with("$d") {
                name.insert_str(0, ".L");
            }
        }
        layout.install(object, writer, &mut externals, tables);
        // The call that boots is no part of an access that the compiler wove at the entry point.
        if let Some((entry, behind_call)) = layout.behind_boot() {
            for site in coverage.sites_in(section).filter(|site| site.range.start == entry) {
                site.move_start(object, behind_call);
            }
        }
    }
    Ok(())
}
