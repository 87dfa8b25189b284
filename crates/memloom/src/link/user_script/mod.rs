//! Links by the user's own script, which knows nothing of memloom.
//!
//! A first link surveys what the script does. Memloom then adds a script of its own before it,
//! with the plain data and the symbols, and links again until those no longer change. If anything
//! lies among the second cells, a trial with a shorter region tells what to advise.

mod placement;
mod text;

use super::command::LinkCommand;
use super::inputs::Findings;
use super::link_map::{self, InputSection};
use super::linker::{Linker, records_statement};
use super::memories::{
    ADDRESS_LIMIT, BLOCK, Memories, Region, bounds_text, includes, is_default_section, overlap,
    round_down, shifted, size, size_text,
};
use super::memory_map::{Bounds, Map, advice_on_code};
use super::program::{Piece, Program};
use super::script::{HANDLER_STACK, PLAIN_INPUTS};
use crate::tools::joined;
use anyhow::{Result, bail, ensure};
use memloom_codec::Settings;
use memloom_records::{Layout, symbols};
use object::write::{Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind};
use placement::{Part, Placement, is_heap, is_size, is_stack};
use std::ffi::OsString;
use text::Text;

/// Where the survey puts the plain data: within reach of RV64 code nearly anywhere.
const PROVISIONAL: u64 = 0x7800_0000;
const LINK_LIMIT: usize = 8;
const PLAIN_SECTION: &str = symbols::PLAIN_SECTION_PREFIX;
const CODE_END: &str = "__memloom_code_end";
const MAP_FILE: &str = "map";

pub struct UserScript<'a> {
    /// Where the part starts, and so where the runtime must boot.
    pub entry: String,
    text: Text,
    /// Those of `--plain-section` that the script leaves to memloom.
    moved_sections: Vec<&'a String>,
    memories: &'a Memories,
    settings: &'a Settings,
}

struct Linked {
    program: Program,
    /// With each output section of code cut into its input sections.
    pieces: Vec<Piece>,
    inputs: Vec<InputSection>,
    is_survey: bool,
}

/// All that the links of one program share.
struct Links<'a> {
    script: &'a UserScript<'a>,
    linker: &'a Linker<'a>,
    command: &'a LinkCommand,
    findings: &'a Findings,
}

fn region_symbols(index: usize) -> [String; 2] {
    ["origin", "length"].map(|field| format!("__memloom_region_{index}_{field}"))
}

fn entry_by(command: &LinkCommand, text: &Text) -> String {
    let given = command.entry.as_ref().map(|entry| entry.to_string_lossy().into_owned());
    given.unwrap_or_else(|| text.entry().unwrap_or("_start").to_owned())
}

/// The program's first instruction, with or without scripts.
pub fn entry(command: &LinkCommand) -> Result<String> {
    Ok(entry_by(command, &Text::read(&command.scripts, &command.directories)?))
}

/// The scripts, and the files that they include.
pub fn files(command: &LinkCommand) -> Vec<std::path::PathBuf> {
    Text::read(&command.scripts, &command.directories).map(|text| text.files).unwrap_or_default()
}

impl<'a> UserScript<'a> {
    pub fn read(
        command: &LinkCommand,
        memories: &'a Memories,
        settings: &'a Settings,
    ) -> Result<Self> {
        ensure!(
            settings.layout == Layout::Split,
            "the interleaved layout needs memloom's own linker script: give --flash and --ram instead of -T, or use --layout=split"
        );
        let text = Text::read(&command.scripts, &command.directories)?;
        let entry = entry_by(command, &text);
        let moved_sections =
            memories.plain_sections.iter().filter(|it| !text.mentions(it)).collect();
        Ok(Self { entry, text, moved_sections, memories, settings })
    }

    fn places_itself(&self, section: &str) -> bool {
        section == PLAIN_SECTION || self.moved_sections.iter().any(|moved| *moved == section)
    }

    fn is_plain(&self, piece: &Piece) -> bool {
        self.memories.is_plain_section(&piece.name)
            || self.memories.is_in_plain_region(&piece.addresses)
    }

    /// Memloom's script. It comes first, so as to get the sections that it names.
    /// It uses regions and segments only if the user's does, since a linker
    /// wants them for all sections or for none.
    fn addition(&self, bounds: &Bounds) -> String {
        let (start, source) = (bounds.plain.start, bounds.plain_source);
        let (mut text, mut place) = (String::new(), String::new());
        if !self.text.declarations.is_empty() {
            let length = ADDRESS_LIMIT.saturating_sub(start + 1);
            text += &format!(
                "MEMORY {{ __memloom_ram : ORIGIN = {start:#x}, LENGTH = {length:#x} }}\n"
            );
            place += "> __memloom_ram";
        }
        if self.text.mentions("PHDRS") {
            text += "PHDRS { __memloom_plain PT_LOAD; }\n";
            place += " :__memloom_plain";
        }
        text += &format!("SECTIONS {{\n. = {start:#x};\n");
        let moved =
            self.moved_sections.iter().map(|name| (name.as_str(), format!("*({name} {name}.*)")));
        let runtime = symbols::RUNTIME_DATA_SECTION;
        let end = symbols::PLAIN_END;
        let own = format!("KEEP(*({runtime})) *({PLAIN_INPUTS}) BYTE(0) . = ALIGN(16); {end} = .;");
        for (name, contents) in moved.chain([(PLAIN_SECTION, own)]) {
            let load = format!("AT(ADDR({name}) - {start:#x} + {source:#x})");
            text += &format!("{name} : {load} {{ {contents} }} {place}\n");
        }
        // Nothing unwinds, and lld might put these before the code, far from the other constants.
        if !self.text.mentions(".eh_frame") {
            text += "/DISCARD/ : { *(.eh_frame) }\n";
        }
        text += &format!("{}\n. = 0;\n}}\n", records_statement());
        let numbers = bounds.definitions().into_iter().filter(|(name, _)| *name != end);
        // There is no room for the fault handler's own stack, so it runs on the program's.
        for (name, value) in numbers.chain(HANDLER_STACK.map(|name| (name, bounds.protected.end))) {
            text += &format!("{name} = {value:#x};\n");
        }
        text
    }

    /// Has the linker take these from archives at once, so that the padding behind code comes last.
    fn common_arguments(&self, linker: &Linker, bounds: &Bounds) -> Result<Vec<OsString>> {
        Ok(vec![
            format!("--entry={}", self.entry).into(),
            format!("--undefined={}", self.entry).into(),
            joined("-Map=", &linker.scratch.join(MAP_FILE)),
            joined("--script=", &linker.provide("memloom.ld", self.addition(bounds))?),
        ])
    }

    pub fn survey_arguments(
        &self,
        linker: &Linker,
        command: &LinkCommand,
    ) -> Result<Vec<OsString>> {
        let nowhere = PROVISIONAL..PROVISIONAL;
        let bounds = Bounds {
            distance: 1 << 20,
            protected: nowhere.clone(),
            writable_start: PROVISIONAL,
            fill_start: PROVISIONAL,
            constants: nowhere.clone(),
            plain: nowhere,
            plain_source: PROVISIONAL,
        };
        let question = |(index, declaration): (usize, &text::Declaration)| {
            let ([origin, length], name) = (region_symbols(index), &declaration.name);
            format!("{origin} = ORIGIN({name}); {length} = LENGTH({name});\n")
        };
        let questions: String = self.text.declarations.iter().enumerate().map(question).collect();
        let mut arguments = self.common_arguments(linker, &bounds)?;
        arguments.extend(command.script_arguments());
        arguments.push(joined("--script=", &linker.provide("regions.ld", questions + "\n")?));
        Ok(arguments)
    }

    pub fn link(
        &self,
        linker: &Linker,
        command: &LinkCommand,
        findings: &Findings,
    ) -> Result<Program> {
        let links = Links { script: self, linker, command, findings };
        let survey = links.run(&self.survey_arguments(linker, command)?, true)?;
        let declared = (0..self.text.declarations.len()).map(|index| {
            let [origin, length] = region_symbols(index).map(|name| survey.program.address(&name));
            origin.and_then(|origin| Ok(origin..origin.saturating_add(length?)))
        });
        let part = Part::find(self, &survey, &declared.collect::<Result<Vec<_>>>()?)?;
        let (linked, Placement { bounds, is_short_of_flash, .. }) =
            links.settle(&part, &survey, None)?;
        if let Some(complaint) = self.trespasser(&part, &linked, &bounds) {
            let mut code = linked.pieces.iter().filter(|piece| piece.is_code);
            let cause = match code.find(|code| overlap(&code.addresses, &bounds.constants)) {
                Some(code) => format!(
                    "\nthe distance must span code that lies between constants: {}",
                    advice_on_code(&linked.pieces, &bounds.constants, code)
                ),
                None if is_short_of_flash => "\nflash has no room for a greater distance; with --plain-constants it would need none".into(),
                None => String::new(),
            };
            bail!("{complaint}{cause}\n{}", links.advice(&part, &survey, &bounds)?);
        }
        self.check(&part, &linked, &bounds)?;
        if let Some(file) = &command.map_file {
            crate::write(file, crate::read(&linker.scratch.join(MAP_FILE))?)?;
        }
        let Linked { mut program, pieces, .. } = linked;
        program.pieces = pieces;
        Ok(program)
    }

    /// What the script has put in the RAM that the second cells need.
    fn trespasser(&self, part: &Part, linked: &Linked, bounds: &Bounds) -> Option<String> {
        let region_end = part.region.as_ref().map_or(0, |(_, region)| region.end);
        let taken = bounds.protected.end..part.ram.end.max(region_end);
        let labels = linked.program.labels.iter().filter(|(name, value)| {
            let is_exempt = is_size(name) || name == "__global_pointer$";
            !is_exempt
                && *value > taken.start
                && *value <= taken.end
                && !self.is_in_plain(linked, *value)
        });
        let label =
            labels.max_by_key(|(name, value)| (is_stack(name), is_heap(name), *value, name));
        let mut sections = linked.program.pieces.iter().filter(|piece| {
            let occupies = |range: &Region| overlap(range, &taken);
            let is_there =
                occupies(&piece.addresses) || piece.source().is_some_and(|it| occupies(&it));
            is_there && !self.places_itself(&piece.name) && !self.is_plain(piece)
        });
        let has_stack = linked.program.labels.iter().any(|(name, _)| is_stack(name));
        let subject = match (label, sections.next()) {
            (Some((name, value)), _) => format!("`{name}` at {value:#010x} lies"),
            (None, Some(piece)) => format!("{} lies", piece.describe()),
            (None, None) if !has_stack && region_end > taken.start => {
                "no symbol tells where the stack is, so it may lie".to_owned()
            }
            (None, None) => return None,
        };
        Some(format!(
            "{subject} among the second cells, which take the RAM from {}",
            bounds_text(&(taken.start..part.ram.end))
        ))
    }

    fn is_in_plain(&self, linked: &Linked, address: u64) -> bool {
        let sections = linked.program.pieces.iter().filter(|piece| self.is_plain(piece));
        let mut plain = sections.map(|piece| &piece.addresses).chain(&self.memories.plain_regions);
        plain
            .any(|range| (range.start + 1..=range.end).contains(&address) || range.start == address)
    }

    fn check(&self, part: &Part, linked: &Linked, bounds: &Bounds) -> Result<()> {
        let (settings, memories, pieces) = (self.settings, self.memories, &linked.pieces);
        let (flash, ram) = (part.flash.as_ref(), &part.ram);
        Map { bounds, pieces, settings, memories, flash, ram }.check()?;
        for piece in linked.program.pieces.iter().filter(|it| !it.is_code && self.is_plain(it)) {
            let inside = linked.inputs.iter().filter(|input| input.is_in(piece));
            let mut known = inside.filter(|input| is_default_section(&input.name));
            if let Some(input) = known.next() {
                bail!(
                    "the script puts {} in plain memory, in {}, but the compiler takes it to be protected; give its objects a section of their own, with __attribute__((section(\"NAME\")))",
                    input.name,
                    piece.describe()
                );
            }
        }
        let (protected, constant_cells) =
            (&bounds.protected, shifted(&bounds.constants, bounds.distance));
        for (name, value) in linked.program.labels.iter().filter(|(name, _)| !is_size(name)) {
            let is_protected = (protected.start..=protected.end).contains(value);
            let is_address = *value >= size(ram) || ram.contains(value);
            let is_code = pieces.iter().any(|it| it.is_code && it.addresses.contains(value));
            let is_plain_heap = is_heap(name) && self.is_in_plain(linked, *value);
            ensure!(
                is_protected
                    || !is_address
                    || is_code
                    || is_plain_heap
                    || !(is_stack(name) || is_heap(name)),
                "`{name}` at {value:#010x} lies outside protected memory, {}; move the stack and the heap there",
                bounds_text(protected)
            );
            ensure!(
                !includes(
                    &(constant_cells.start..constant_cells.end),
                    &(*value..value.saturating_add(1))
                ),
                "`{name}` at {value:#010x} lies among the second cells of the constants, {}; end --flash before it",
                bounds_text(&constant_cells)
            );
        }
        Ok(())
    }
}

impl Links<'_> {
    fn run(&self, arguments: &[OsString], is_survey: bool) -> Result<Linked> {
        let program = Program::parse(self.linker.link(self.command, arguments)?)?;
        let map = crate::read(&self.linker.scratch.join(MAP_FILE))?;
        let inputs = link_map::input_sections(&String::from_utf8_lossy(&map), self.linker.is_gnu);
        let is_code = |name: &str| {
            let is_usual =
                [".init", ".fini", ".text"].contains(&name) || name.starts_with(".text.");
            is_usual || self.findings.code_sections.contains(name)
        };
        let pieces =
            program.pieces.iter().flat_map(|it| link_map::cut(it, &inputs, is_code)).collect();
        Ok(Linked { program, pieces, inputs, is_survey })
    }

    /// `region_end` replaces the end of the script's region.
    fn settle(
        &self,
        part: &Part,
        survey: &Linked,
        region_end: Option<u64>,
    ) -> Result<(Linked, Placement)> {
        let region_end = region_end.or(part.region.as_ref().map(|(_, region)| region.end));
        let place = |linked: &Linked| {
            let labels =
                linked.program.labels.iter().filter(|(name, _)| is_stack(name) || is_heap(name));
            let tops = labels.map(|(_, value)| *value).filter(|value| *value <= part.ram.end);
            let wanted_end = tops.fold(region_end.unwrap_or(part.ram.end), u64::max);
            Placement::of(self.script, part, linked, self.findings.has_plain_objects, wanted_end)
        };
        let mut placement = place(survey)?;
        for _ in 0..LINK_LIMIT {
            let linked = self.run(&self.arguments(part, survey, &placement, region_end)?, false)?;
            let mut next = place(&linked)?;
            next.padded_section = placement.padded_section.clone().or(next.padded_section);
            if next == placement {
                return Ok((linked, placement));
            }
            placement = next;
        }
        bail!("the linker script gives another map at every link")
    }

    fn arguments(
        &self,
        part: &Part,
        survey: &Linked,
        placement: &Placement,
        region_end: Option<u64>,
    ) -> Result<Vec<OsString>> {
        let Self { script, linker, command, .. } = self;
        let mut arguments = script.common_arguments(linker, &placement.bounds)?;
        // lld puts a section that no script names beside a like one, but not beside one of these.
        for own in survey.pieces.iter().filter(|piece| script.places_itself(&piece.name)) {
            let address = own.addresses.start - PROVISIONAL + placement.bounds.plain.start;
            arguments.push(format!("--section-start={}={address:#x}", own.name).into());
        }
        match part.region.as_ref().zip(region_end) {
            Some(((index, _), end)) => {
                let declaration = &script.text.declarations[*index];
                let line = memory_line(&declaration.head, &(placement.origin..end));
                let copy =
                    linker.provide("script.ld", script.text.redeclaring(declaration, &line))?;
                // The files that a script names are looked for beside it.
                let directories = command.scripts.iter().filter_map(|script| script.parent());
                arguments.extend(
                    directories.map(|it| joined("-L", &std::path::Path::new(".").join(it))),
                );
                arguments.push(joined("--script=", &copy));
            }
            None => arguments.extend(command.script_arguments()),
        }
        if let Some(section) = &placement.padded_section {
            arguments.push(format!("--undefined={CODE_END}").into());
            arguments.push(linker.provide("padding.o", padding(section, &survey.program)?)?.into());
        }
        Ok(arguments)
    }

    /// What to change so that nothing lies among the second cells.
    fn advice(&self, part: &Part, survey: &Linked, bounds: &Bounds) -> Result<String> {
        let options = &part.options;
        let end = round_down(bounds.protected.end, 1024);
        let Some((index, region)) = &part.region else {
            return Ok(format!(
                "end the program's RAM, with its stack and heap, at {end:#010x}, and link with {options}"
            ));
        };
        let declaration = &self.script.text.declarations[*index];
        let attempt = |end: u64| {
            let shorter = region.start..end.min(region.end).max(region.start);
            (self.settle(part, survey, Some(shorter.end)), shorter)
        };
        // With code in RAM the limit moves with the code's size, so the advice leaves a margin.
        let margin = if part.flash.is_none() { size(&bounds.protected) / 8 } else { 0 };
        let (trial, shorter) = match attempt(round_down(end - margin, 1024)) {
            (Err(_), _) if margin > 0 => attempt(end),
            outcome => outcome,
        };
        let messages = self.linker.take_messages();
        let Ok((linked, Placement { bounds, .. })) = trial else {
            // Each linker says by how much a region overflows, in its own words.
            let numbers = messages.split("overflowed by ").skip(1);
            let excess =
                numbers.filter_map(|rest| rest.split(' ').next()?.parse::<u64>().ok()).max();
            return Ok(format!(
                "the second cells do not fit{}: with {options}, the region {} can have only {}\n{}",
                excess.map_or(String::new(), |bytes| format!(", by {bytes} bytes")),
                declaration.name,
                size_text(size(&shorter)),
                if excess.is_some() { "" } else { &messages }
            )
            .trim_end()
            .to_owned());
        };
        let mut advice = format!(
            "in the script's MEMORY command, write\n  {}\n",
            memory_line(&declaration.head, &shorter)
        );
        if let Some(symbol) = &declaration.length_symbol {
            advice += &format!("or give -Wl,--defsym={symbol}={:#x}\n", size(&shorter));
        }
        if self.script.trespasser(part, &linked, &bounds).is_some() {
            advice += &format!(
                "move what the script puts at a fixed address to {:#010x} or below,\n",
                shorter.end
            );
        }
        Ok(advice + &format!("and link with {options}"))
    }
}

fn memory_line(head: &str, region: &Region) -> String {
    format!("{head} : ORIGIN = {:#010x}, LENGTH = {}", region.start, size_text(size(region)))
}

/// An object whose empty, aligned section follows the last one of that name. It keeps code out of
/// the first block of protected memory, and marks what follows as data.
fn padding(section: &str, program: &Program) -> Result<Vec<u8>> {
    let architecture =
        if program.is_64_bit { Architecture::Riscv64 } else { Architecture::Riscv32 };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    object.flags = program.flags;
    let section = object.add_section(Vec::new(), section.into(), SectionKind::Text);
    object.append_section_data(section, &[], BLOCK);
    for (name, scope) in
        [("$d", object::SymbolScope::Compilation), (CODE_END, object::SymbolScope::Dynamic)]
    {
        object.add_symbol(Symbol {
            name: name.into(),
            value: 0,
            size: 0,
            kind: SymbolKind::Label,
            scope,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }
    Ok(object.write()?)
}
