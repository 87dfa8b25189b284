//! Links by a script of memloom's own, for QEMU's virt board or for the memories that the user names.

use super::command::LinkCommand;
use super::linker::Linker;
use super::memories::{
    BLOCK, Memories, PAGE, Region, includes, option_text, round_down, size, without,
};
use super::memory_map::{Bounds, Map, check_apart, doubled};
use super::program::{Piece, Program};
use super::script::{self, IMAGE_END};
use crate::tools::joined;
use anyhow::{Context, Result, bail, ensure};
use memloom_codec::Settings;
use memloom_records::{Layout, symbols};
use std::ffi::OsString;

/// The board's device tree takes the rest of its 128 MiB.
pub const VIRT_RAM: Region = 0x8000_0000..0x87e0_0000;

pub struct Board<'a> {
    /// Without it, a loader puts every section straight into RAM.
    pub flash: Option<Region>,
    pub ram: Region,
    /// Its heap and stack have fixed sizes, so that start-up need not encode all of its memory.
    pub is_virt: bool,
    pub word_bytes: u64,
    pub memories: &'a Memories,
    /// `None` for the plain build.
    pub protection: Option<&'a Settings>,
}

impl<'a> Board<'a> {
    pub fn new(
        memories: &'a Memories,
        protection: Option<&'a Settings>,
        word_bytes: u64,
    ) -> Result<Self> {
        ensure!(memories.flash.is_none() || memories.ram.is_some(), "--flash needs --ram too");
        let usable = |memory: &Region, holds_reset: bool| {
            let parts = without(memory, &memories.plain_regions).into_iter();
            let parts = parts.filter(|part| !holds_reset || part.start == memory.start);
            let aligned = parts.map(|part| {
                part.start.next_multiple_of(2 * BLOCK)..round_down(part.end, 2 * BLOCK)
            });
            aligned.filter(|part| !part.is_empty()).max_by_key(size).with_context(|| {
                format!("--plain-region leaves no room for the program at {:#010x}", memory.start)
            })
        };
        Ok(Self {
            flash: memories.flash.as_ref().map(|flash| usable(flash, true)).transpose()?,
            ram: usable(memories.ram.as_ref().unwrap_or(&VIRT_RAM), memories.flash.is_none())?,
            is_virt: memories.ram.is_none(),
            word_bytes,
            memories,
            protection,
        })
    }

    pub fn layout(&self) -> Option<Layout> {
        self.protection.map(|settings| settings.layout)
    }

    pub fn has_protected_constants(&self) -> bool {
        self.protection.is_some_and(|settings| !settings.plain_constants)
    }

    /// The linker's arguments for a script that places these sections besides the usual ones.
    pub fn arguments(&self, linker: &Linker, custom: &[Piece]) -> Result<Vec<OsString>> {
        let script = linker.provide("memloom.ld", script::generate(self, custom).text)?;
        let mut arguments = vec![joined("--script=", &script)];
        arguments.extend(self.flash.is_some().then(|| "--no-check-sections".into()));
        Ok(arguments)
    }

    pub fn link(&self, linker: &Linker, command: &LinkCommand) -> Result<Program> {
        self.check_reach()?;
        let link = |custom| Program::parse(linker.link(command, &self.arguments(linker, custom)?)?);
        let mut program = link(&[])?;
        // A linker puts a section that the script does not name beside one with similar flags,
        // which may be in the wrong kind of memory. Only a link shows which of them survive.
        let named = script::generate(self, &[]).sections;
        let mut custom = program.pieces.clone();
        let stays_in_flash = |piece: &Piece| {
            self.flash.is_some()
                && !piece.is_writable
                && self.memories.plain_sections.contains(&piece.name)
        };
        custom.retain(|piece| !named.contains(&piece.name) || stays_in_flash(piece));
        if !custom.is_empty() && (self.protection.is_some() || self.flash.is_some()) {
            program = link(&custom)?;
        }
        self.check_fit(&program)?;
        self.check_places(&program).map(|()| program)
    }

    /// On RV64, code forms addresses from its own.
    fn check_reach(&self) -> Result<()> {
        let code = self.flash.as_ref().unwrap_or(&self.ram).start;
        let data = match self.layout() {
            Some(Layout::Interleaved) => script::LOGICAL_BASE + self.ram.start / 2,
            _ => self.ram.start,
        };
        ensure!(
            self.word_bytes == 4 || code.abs_diff(data) < 1 << 31,
            "RV64 code at {code:#010x} cannot reach data at {data:#010x}, which is 2 GiB or more away"
        );
        Ok(())
    }

    fn check_fit(&self, program: &Program) -> Result<()> {
        let mut ram_end = program.address(symbols::PROTECTED_END)?;
        let mut flash_end = if self.flash.is_some() { program.address(IMAGE_END)? } else { 0 };
        match self.layout() {
            None => {}
            Some(Layout::Interleaved) => {
                ram_end = doubled(ram_end);
                if self.has_protected_constants() {
                    flash_end = doubled(flash_end);
                }
            }
            Some(Layout::Split) => {
                let bounds = Bounds::of(program)?;
                let lowest = if self.is_virt { self.ram.start } else { bounds.plain.start };
                let spanned = (ram_end - lowest).max(size(&bounds.constants));
                let least_distance = spanned.next_multiple_of(PAGE);
                ram_end += least_distance;
                flash_end += if self.has_protected_constants() { least_distance } else { 0 };
            }
        }
        let subject = if self.protection.is_some() { "the cells do" } else { "the program does" };
        let shortage = |name: &str, option: &str, memory: &Region, end: u64, advice: &str| {
            let missing = end.saturating_sub(memory.end);
            let memory = match self.is_virt {
                true => "the board's 128 MiB".to_owned(),
                false => format!("{name} ({})", option_text(option, memory)),
            };
            (missing > 0)
                .then(|| format!("{subject} not fit in {memory}, by {missing} bytes{advice}"))
        };
        let advice = "; the linker's --defsym can lower __stack_size and __heap_size";
        let in_ram = shortage("RAM", "--ram", &self.ram, ram_end, advice);
        let advice = match self.has_protected_constants() {
            true => "; with --plain-constants, constants stay single",
            false => "",
        };
        let in_flash =
            self.flash.as_ref().and_then(|it| shortage("flash", "--flash", it, flash_end, advice));
        let shortages: Vec<String> = in_ram.into_iter().chain(in_flash).collect();
        ensure!(shortages.is_empty(), "{}", shortages.join("\n"));
        Ok(())
    }

    /// The linker's options can move a section anywhere.
    fn check_places(&self, program: &Program) -> Result<()> {
        let (flash, ram, pieces) = (self.flash.as_ref(), &self.ram, &program.pieces);
        if let Some(settings) = self.protection {
            let bounds = &Bounds::of(program)?;
            return Map { bounds, pieces, settings, memories: self.memories, flash, ram }.check();
        } else if let Some(flash) = flash {
            let is_inside = |range: &Region| {
                includes(flash, range)
                    || includes(ram, range)
                    || self.memories.is_in_plain_region(range)
            };
            if let Some(piece) = pieces.iter().find(|piece| !is_inside(&piece.addresses)) {
                bail!("{} lies in neither flash nor RAM", piece.describe());
            }
            check_apart(pieces)?;
        }
        Ok(())
    }
}
