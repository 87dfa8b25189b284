//! From the model to a file.

use std::borrow::Cow;

use memloom_riscv::Xlen;
use object::write::elf::{Encoder, FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};

use super::{Object, Section};
use crate::Error;

/// Linkers copy sections out of the file, so `sh_addralign` need not be spent on padding in it.
const FILE_ALIGNMENT: u64 = 8;

/// A section that goes into the file, followed by its relocation section if it needs one.
struct Output<'a> {
    section: &'a Section,
    data: Cow<'a, [u8]>,
    relocations_name: Option<String>,
}

impl Object {
    pub fn write(&self) -> Result<Vec<u8>, Error> {
        let (outputs, section_numbers) = self.number_sections();
        let (mut symbol_order, globals): (Vec<usize>, Vec<usize>) =
            (1..self.symbols.len()).partition(|&index| self.symbols[index].bind == elf::STB_LOCAL);
        let first_global = symbol_order.len() as u32 + 1;
        symbol_order.extend(globals);

        let mut file = Vec::new();
        let is_64 = self.xlen == Xlen::Rv64;
        let relocation_size = Encoder::new(Endianness::Little, is_64, elf::EM_RISCV).rel_size(true);
        let mut writer = Writer::new(Endianness::Little, is_64, &mut file);
        writer.reserve_file_header();
        writer.reserve_null_section_index();
        let mut placements = Vec::with_capacity(outputs.len());
        for output in &outputs {
            let index = writer.reserve_section_index();
            let name = writer.add_section_name(output.section.name.as_bytes());
            let offset = writer.reserve(output.data.len() as u64, FILE_ALIGNMENT);
            let relocations = output.relocations_name.as_ref().map(|name| {
                writer.reserve_section_index();
                let offset = writer.reserve_relocations(output.section.relocations.len(), true);
                (writer.add_section_name(name.as_bytes()), offset)
            });
            placements.push((index, name, offset, relocations));
        }

        writer.reserve_null_symbol_index();
        let mut symbol_numbers = vec![0; self.symbols.len()];
        let mut symbol_names = Vec::with_capacity(symbol_order.len());
        for &index in &symbol_order {
            let symbol = &self.symbols[index];
            let section = symbol.section.map(|section| SectionIndex(section_numbers[section]));
            symbol_numbers[index] = writer.reserve_symbol_index(section).0;
            let name = symbol.name.as_bytes();
            symbol_names.push((!name.is_empty()).then(|| writer.add_string(name)));
        }
        let symbol_table = writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        if writer.symtab_shndx_needed() {
            writer.reserve_symtab_shndx_section_index();
            writer.reserve_symtab_shndx();
        }
        writer.reserve_strtab_section_index();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();

        writer.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_REL,
            e_machine: elf::EM_RISCV,
            e_entry: 0,
            e_flags: elf::FileFlags(self.flags),
        })?;
        for (output, &(_, _, offset, relocations)) in outputs.iter().zip(&placements) {
            writer.pad_until(offset);
            writer.write(&output.data);
            if relocations.is_some() {
                writer.write_align_relocation();
            }
            for relocation in &output.section.relocations {
                let entry = Rel {
                    r_offset: relocation.offset.into(),
                    r_sym: symbol_numbers[relocation.symbol],
                    r_type: relocation.kind,
                    r_addend: relocation.addend,
                };
                writer.write_relocation(true, &entry);
            }
        }
        writer.write_null_symbol();
        for (&index, &name) in symbol_order.iter().zip(&symbol_names) {
            let symbol = &self.symbols[index];
            writer.write_symbol(&Sym {
                section: symbol.section.map(|section| section_numbers[section]),
                st_name: writer.string_offset(name),
                st_info: elf::SymbolInfo::new(symbol.bind, symbol.kind),
                st_other: symbol.other,
                st_shndx: symbol.special_section,
                st_value: u64::from(symbol.upper_value_bits) << 32 | u64::from(symbol.value),
                st_size: symbol.size.into(),
            });
        }
        writer.write_symtab_shndx();
        writer.write_strtab();
        writer.write_shstrtab();

        writer.write_null_section_header();
        for (output, &(index, name, offset, relocations)) in outputs.iter().zip(&placements) {
            let section = output.section;
            let in_group =
                if section.group.is_some() { elf::SHF_GROUP } else { Default::default() };
            writer.write_section_header(&SectionHeader {
                sh_name: writer.section_name_offset(Some(name)),
                sh_type: section.kind,
                sh_flags: section.flags | in_group,
                sh_addr: 0,
                sh_offset: offset,
                sh_size: (output.data.len() as u64).max(section.reserved_size.into()),
                sh_link: match section.link.map(|link| section_numbers[link]) {
                    // Of the derived sections, only the symbol table is linked to.
                    Some(0) => symbol_table.0,
                    link => link.unwrap_or(0),
                },
                sh_info: section.signature.map_or(0, |symbol| symbol_numbers[symbol]),
                sh_addralign: section.align.into(),
                sh_entsize: section.entry_size.into(),
            });
            if let Some((name, offset)) = relocations {
                writer.write_section_header(&SectionHeader {
                    sh_name: writer.section_name_offset(Some(name)),
                    sh_type: elf::SHT_RELA,
                    sh_flags: elf::SHF_INFO_LINK | in_group,
                    sh_addr: 0,
                    sh_offset: offset,
                    sh_size: section.relocations.len() as u64 * relocation_size,
                    sh_link: symbol_table.0,
                    sh_info: index.0,
                    sh_addralign: self.xlen.bytes().into(),
                    sh_entsize: relocation_size,
                });
            }
        }
        writer.write_symtab_section_header(first_global);
        writer.write_symtab_shndx_section_header();
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(file)
    }

    /// The sections to write, and each model index's number in the file, which is 0 if it has none.
    fn number_sections(&self) -> (Vec<Output<'_>>, Vec<u32>) {
        let mut members = vec![Vec::new(); self.sections.len()];
        let mut numbers = vec![0; self.sections.len()];
        let kept = || {
            self.sections.iter().enumerate().filter(|(_, section)| section.kind != elf::SHT_NULL)
        };
        let mut next: u32 = 1;
        for (index, section) in kept() {
            numbers[index] = next;
            next += if section.relocations.is_empty() { 1 } else { 2 };
            if let Some(group) = section.group {
                members[group].extend((numbers[index]..next).flat_map(u32::to_le_bytes));
            }
        }
        let outputs = kept().map(|(index, section)| Output {
            section,
            data: match section.kind {
                elf::SHT_GROUP => Cow::Owned([&section.data[..], &members[index]].concat()),
                _ => Cow::Borrowed(&section.data),
            },
            relocations_name: (!section.relocations.is_empty())
                .then(|| format!(".rela{}", section.name)),
        });
        (outputs.collect(), numbers)
    }
}
