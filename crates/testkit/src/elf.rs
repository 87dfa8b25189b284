//! Looks things up in a linked program.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags};

pub struct Elf {
    bytes: Vec<u8>,
    symbols: Vec<(String, Range<u32>)>,
    sections: Vec<Section>,
}

/// A section that takes up memory.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub addresses: Range<u32>,
    pub is_executable: bool,
    pub is_writable: bool,
    file_offset: Option<usize>,
}

impl Section {
    /// Whether the file holds its contents, as it does not for `.bss`.
    pub fn is_loaded(&self) -> bool {
        self.file_offset.is_some()
    }
}

impl Elf {
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let parse = || Self::parse(std::fs::read(path)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let file = object::File::parse(bytes.as_slice())?;
        let range = |start: u64, size: u64| start as u32..(start + size) as u32;
        let mut symbols = Vec::new();
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            symbols.push((symbol.name()?.to_owned(), range(symbol.address(), symbol.size())));
        }
        let mut sections = Vec::new();
        for section in file.sections() {
            let SectionFlags::Elf { sh_flags: flags, .. } = section.flags() else { continue };
            if flags.contains(object::elf::SHF_ALLOC) {
                sections.push(Section {
                    name: section.name()?.to_owned(),
                    addresses: range(section.address(), section.size()),
                    is_executable: flags.contains(object::elf::SHF_EXECINSTR),
                    is_writable: flags.contains(object::elf::SHF_WRITE),
                    file_offset: section.file_range().map(|(offset, _)| offset as usize),
                });
            }
        }
        Ok(Self { bytes, symbols, sections })
    }

    /// The addresses of a function or an object, local or global.
    pub fn symbol(&self, name: &str) -> Result<Range<u32>> {
        let found = self.symbols.iter().find(|(candidate, _)| candidate == name);
        Ok(found.with_context(|| format!("the program has no symbol `{name}`"))?.1.clone())
    }

    /// A symbol's value.
    pub fn address(&self, name: &str) -> Result<u32> {
        Ok(self.symbol(name)?.start)
    }

    /// The name of the function or object that holds `address`. One without a size, as assembly
    /// files have, reaches to the next.
    pub fn symbol_at(&self, address: u32) -> Option<&str> {
        let named = self.symbols.iter().filter(|(name, _)| !name.starts_with(['$', '.']));
        let before =
            named.filter(|(name, addresses)| !name.is_empty() && addresses.start <= address);
        let nearest = before.max_by_key(|(_, addresses)| (addresses.start, addresses.end));
        let found =
            nearest.filter(|(_, addresses)| addresses.is_empty() || address < addresses.end);
        found.map(|(name, _)| name.as_str())
    }

    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// What the file loads at `addresses`.
    pub fn contents(&self, addresses: Range<u32>) -> Result<&[u8]> {
        Ok(&self.bytes[self.file_range(addresses)?])
    }

    /// Writes a copy of the program in which `replacement` lies at `address`.
    pub fn write_patched(
        &self,
        path: impl AsRef<Path>,
        address: u32,
        replacement: &[u8],
    ) -> Result<()> {
        let mut bytes = self.bytes.clone();
        let addresses = address..address + u32::try_from(replacement.len())?;
        bytes[self.file_range(addresses)?].copy_from_slice(replacement);
        Ok(std::fs::write(path, bytes)?)
    }

    fn file_range(&self, addresses: Range<u32>) -> Result<Range<usize>> {
        let within = |section: &Section| {
            let skipped = addresses.start.checked_sub(section.addresses.start)?;
            let start = section.file_offset? + skipped as usize;
            (addresses.end <= section.addresses.end).then(|| start..start + addresses.len())
        };
        let found = self.sections.iter().find_map(within);
        found.with_context(|| format!("the file loads nothing at {addresses:#x?}"))
    }
}
