//! Writes the `ml_site` constants of a section's accesses.

use crate::elf::{Object, Relocation, Section};
use memloom_records::Source;
use object::elf;
use std::collections::HashMap;

/// The id, three pointers, and eight bytes of numbers, padded to the id's alignment.
pub fn entry_bytes(object: &Object) -> usize {
    (16 + 3 * usize::from(object.xlen.bytes())).next_multiple_of(8)
}

/// An object's tables, and the one section of texts that they share.
pub struct Tables {
    name: String,
    texts_section: Option<usize>,
    texts: HashMap<String, usize>,
}

impl Tables {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), texts_section: None, texts: HashMap::new() }
    }

    /// Returns the symbol at its start. The linker keeps it only with the code.
    pub fn add(&mut self, object: &mut Object, code: usize, sites: &[(Source, u64)]) -> usize {
        let group = object.sections[code].group;
        let flags = if group.is_some() { elf::SHF_ALLOC | elf::SHF_GROUP } else { elf::SHF_ALLOC };
        let mut table = Section { flags, align: 8, group, ..Section::unloaded(&self.name) };
        let word = usize::from(object.xlen.bytes());
        let kind = if word == 8 { elf::R_RISCV_64 } else { elf::R_RISCV_32 };
        for (index, (source, id)) in sites.iter().enumerate() {
            table.data.extend(id.to_le_bytes());
            for text in [&source.file, &source.function, &source.tag] {
                let (offset, symbol) = (table.data.len(), self.text(object, text));
                table.relocations.push(Relocation {
                    offset: offset as u32,
                    kind,
                    symbol,
                    addend: 0,
                });
                table.data.resize(offset + word, 0);
            }
            table.data.extend(source.line.to_le_bytes());
            table.data.extend(source.column.to_le_bytes());
            table.data.extend([source.origin as u8, source.flags]);
            table.data.resize((index + 1) * entry_bytes(object), 0);
        }
        let section = object.add_section(table);
        object.add_label(section, 0)
    }

    fn text(&mut self, object: &mut Object, text: &str) -> usize {
        if let Some(&symbol) = self.texts.get(text) {
            return symbol;
        }
        let section = *self.texts_section.get_or_insert_with(|| {
            let flags = elf::SHF_ALLOC | elf::SHF_MERGE | elf::SHF_STRINGS;
            let unloaded = Section::unloaded(&format!("{}.text", self.name));
            object.add_section(Section { flags, entry_size: 1, ..unloaded })
        });
        let symbol = object.add_label(section, object.sections[section].data.len() as u32);
        object.sections[section].data.extend(text.bytes().chain([0]));
        self.texts.insert(text.to_owned(), symbol);
        symbol
    }
}
