//! All that a linked program says about its code, as gimli reads it, with each address replaced by
//! the name that `pad` gave to the instruction there. Padding must not change this description.

use std::collections::HashMap;

use gimli::{AttributeValue, LittleEndian, Operation, Reader as _, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::UnitRef<'a, Reader<'a>>;

pub fn describe(linked: &[u8]) -> Vec<String> {
    let file = object::File::parse(linked).unwrap();
    let address_size = if file.is_64() { 8 } else { 4 };
    let names = file.symbols().map(|symbol| (symbol.address(), symbol.name().unwrap()));
    let names = names.filter(|(_, name)| name.starts_with('@')).collect();
    let mut description = Description { file: &file, names, lines: Vec::new() };
    description.symbols();
    description.debug_data().unwrap();
    let mut debug_frame = gimli::DebugFrame::from(description.section(".debug_frame"));
    debug_frame.set_address_size(address_size);
    description.frames(debug_frame).unwrap();
    let mut eh_frame = gimli::EhFrame::from(description.section(".eh_frame"));
    eh_frame.set_address_size(address_size);
    description.frames(eh_frame).unwrap();
    description.lines
}

struct Description<'a> {
    file: &'a object::File<'a>,
    names: HashMap<u64, &'a str>,
    lines: Vec<String>,
}

impl<'a> Description<'a> {
    fn section(&self, name: &str) -> Reader<'a> {
        let section = self.file.section_by_name(name);
        Reader::new(section.map_or(&[], |section| section.data().unwrap()), LittleEndian)
    }

    fn address_of(&self, section: &str) -> u64 {
        self.file.section_by_name(section).map_or(0, |section| section.address())
    }

    fn name(&self, address: u64) -> String {
        match (self.names.get(&address), self.names.get(&(address + 1))) {
            (Some(&name), _) => name.to_owned(),
            (None, Some(next)) => format!("{next}-1"),
            (None, None) => format!("{address:#x}"),
        }
    }

    fn range(&self, start: u64, size: u64) -> String {
        format!("{}..{}", self.name(start), self.name(start + size))
    }

    fn symbols(&mut self) {
        for symbol in self.file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let range = self.range(symbol.address(), symbol.size());
            self.lines.push(format!("symbol {} {range}", symbol.name().unwrap()));
        }
        self.lines.sort();
        let mut pointers = self.section(".code_pointers");
        while let Ok(pointer) = pointers.read_u32() {
            self.lines.push(format!("pointer {}", self.name(pointer.into())));
        }
    }

    fn debug_data(&mut self) -> gimli::Result<()> {
        let dwarf = gimli::Dwarf::load(|id| gimli::Result::Ok(self.section(id.name())))?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            self.entries(unit.unit_ref(&dwarf))?;
            let Some(program) = unit.line_program else { continue };
            let mut rows = program.rows();
            while let Some((_, row)) = rows.next_row()? {
                let position = (row.file_index(), row.line(), row.column(), row.discriminator());
                let flags = (row.is_stmt(), row.prologue_end(), row.end_sequence());
                self.lines
                    .push(format!("line {} {position:?} {flags:?}", self.name(row.address())));
            }
        }
        let mut headers = dwarf.debug_aranges.headers();
        while let Some(header) = headers.next()? {
            let mut entries = header.entries();
            while let Some(entry) = entries.next()? {
                self.lines.push(format!("arange {}", self.range(entry.address(), entry.length())));
            }
        }
        Ok(())
    }

    fn entries(&mut self, unit: Unit) -> gimli::Result<()> {
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            self.lines.push(format!("entry {} {}", entry.depth(), entry.tag()));
            let mut ranges = unit.die_ranges(entry)?;
            while let Some(gimli::Range { begin, end }) = ranges.next()? {
                self.lines.push(format!("range {}", self.range(begin, end - begin)));
            }
            for attribute in entry.attrs() {
                let value = attribute.value();
                let text = if let Some(address) = unit.attr_address(value)? {
                    self.name(address)
                } else if let Some(mut locations) = unit.attr_locations(value)? {
                    while let Some(location) = locations.next()? {
                        let gimli::Range { begin, end } = location.range;
                        let expression = self.expression(location.data, unit)?;
                        let range = self.range(begin, end - begin);
                        self.lines.push(format!("location {range} {expression}"));
                    }
                    continue;
                } else {
                    match value {
                        AttributeValue::Exprloc(expression) => self.expression(expression, unit)?,
                        AttributeValue::UnitRef(offset) => unit.entry(offset)?.tag().to_string(),
                        AttributeValue::SecOffset(views)
                            if attribute.name() == gimli::DW_AT_GNU_locviews =>
                        {
                            let modern = unit.encoding().version >= 5;
                            let name = if modern { ".debug_loclists" } else { ".debug_loc" };
                            format!("{:?}", &self.section(name).slice()[views..views + 2])
                        }
                        _ => match unit.attr_string(value) {
                            Ok(text) => text.to_string_lossy().into_owned(),
                            Err(_) => continue,
                        },
                    }
                };
                self.lines.push(format!("{} {text}", attribute.name()));
            }
        }
        Ok(())
    }

    fn expression(&self, bytes: gimli::Expression<Reader>, unit: Unit) -> gimli::Result<String> {
        let mut operations = bytes.operations(unit.encoding());
        let mut text = String::new();
        while let Some(operation) = operations.next()? {
            text += &match operation {
                Operation::Address { address } => self.name(address),
                Operation::ImplicitPointer { value, .. } => {
                    unit.entry(value.to_unit_offset(&unit.header).unwrap())?.tag().to_string()
                }
                other => format!("{other:?}"),
            };
        }
        Ok(text)
    }

    fn frames(&mut self, section: impl UnwindSection<Reader<'a>>) -> gimli::Result<()> {
        let bases = gimli::BaseAddresses::default().set_eh_frame(self.address_of(".eh_frame"));
        let mut context = gimli::UnwindContext::new();
        let mut entries = section.entries(&bases);
        while let Some(entry) = entries.next()? {
            let gimli::CieOrFde::Fde(partial) = entry else { continue };
            let function = partial.parse(UnwindSection::cie_from_offset)?;
            assert_eq!(function.entry_len() % 4, 0);
            let mut rows = function.rows(&section, &bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                let (start, end) = (self.name(row.start_address()), self.name(row.end_address()));
                let registers: Vec<_> = row.registers().collect();
                self.lines.push(format!("unwind {start}..{end} {:?} {registers:?}", row.cfa()));
            }
            if let Some(gimli::Pointer::Direct(table)) = function.lsda() {
                self.call_sites(table, function.initial_address())?;
            }
        }
        Ok(())
    }

    fn call_sites(&mut self, address: u64, function: u64) -> gimli::Result<()> {
        let mut table = self.section(".gcc_except_table");
        table.skip((address - self.address_of(".gcc_except_table")) as usize + 1)?;
        if table.read_u8()? != gimli::DW_EH_PE_omit.0 {
            table.read_uleb128()?;
        }
        assert_eq!(table.read_u8()?, gimli::DW_EH_PE_udata4.0);
        let size = table.read_uleb128()?;
        table.truncate(size as usize)?;
        while !table.is_empty() {
            let range = self.range(function + table.read_address(4)?, table.read_address(4)?);
            let landing_pad = self.name(function + table.read_address(4)?);
            self.lines.push(format!("call {range} {landing_pad} {}", table.read_uleb128()?));
        }
        Ok(())
    }
}
