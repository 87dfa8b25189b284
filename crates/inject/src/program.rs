//! What a linked program says about its own addresses. All of it may be missing.

use crate::{Cells, Error};
use memloom_records::{Claim, Layout, Record, SITES_SECTION, STAMP_SECTION, Stamp};
use memloom_riscv::{Instruction, Isa, Register, Xlen, decode};
use memloom_sim::LoadError;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::ops::Range;

/// In order of their starts.
type Named<'a> = Vec<(Range<u32>, Cow<'a, str>)>;

pub struct Program<'a> {
    pub elf: &'a [u8],
    pub isa: Isa,
    /// `None` for a plain build.
    pub stamp: Option<Stamp>,
    /// `None` unless memory is encoded.
    pub cells: Option<Cells>,
    /// The executable sections.
    pub code: Vec<(Range<u32>, &'a [u8])>,
    symbols: FxHashMap<&'a str, u32>,
    sections: Named<'a>,
    functions: Named<'a>,
    variables: Named<'a>,
    /// The accesses that have a record, in order.
    pub sites: Vec<Record>,
}

fn extent(start: u64, size: u64) -> Option<Range<u32>> {
    Some(start.try_into().ok()?..start.checked_add(size)?.try_into().ok()?)
}

/// The last entry that starts at or before `address`.
fn before<'n, 'a>(named: &'n Named<'a>, address: u32) -> Option<&'n (Range<u32>, Cow<'a, str>)> {
    named[..named.partition_point(|(range, _)| range.start <= address)].last()
}

fn name_at<'n>(named: &'n Named, address: u32) -> Option<&'n str> {
    before(named, address).filter(|(range, _)| range.contains(&address)).map(|(_, name)| &**name)
}

impl<'a> Program<'a> {
    pub fn parse(elf: &'a [u8]) -> Result<Self, Error> {
        let file = object::File::parse(elf).map_err(|_| LoadError::NotAProgram)?;
        let xlen = if file.is_64() { Xlen::Rv64 } else { Xlen::Rv32 };
        let contents =
            |name| file.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or(&[]);
        let records = Record::parse_all(contents(SITES_SECTION))?.into_iter().map(|(_, it)| it);
        let is_access = |record: &Record| {
            matches!(record.claim, Claim::Encoded { .. } | Claim::Plain { .. }) && record.end != 0
        };
        let mut program = Self {
            elf,
            isa: Isa::of(xlen, memloom_sim::architecture(elf)),
            stamp: Stamp::parse_all(contents(STAMP_SECTION))?.into_iter().next(),
            cells: None,
            code: Vec::new(),
            symbols: FxHashMap::default(),
            sections: Vec::new(),
            functions: Vec::new(),
            variables: Vec::new(),
            sites: records.filter(is_access).collect(),
        };
        program.sites.sort_by_key(|record| record.start);
        program.read_names(&file);
        let layout = program.stamp.as_ref().and_then(|stamp| Layout::named(&stamp.layout));
        program.cells =
            layout.and_then(|it| Cells::new(it, xlen.bytes(), |it| program.address(it)));
        Ok(program)
    }

    fn read_names(&mut self, file: &object::File<'a>) {
        for section in file.sections().filter(|it| it.address() != 0 && it.size() != 0) {
            let Some(range) = extent(section.address(), section.size()) else { continue };
            if section.kind() == SectionKind::Text {
                self.code.push((range.clone(), section.data().unwrap_or_default()));
            }
            if section.kind() != SectionKind::UninitializedTls {
                let name = String::from_utf8_lossy(section.name_bytes().unwrap_or_default());
                self.sections.push((range, format!("({name})").into()));
            }
        }
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            let Some(range) = extent(symbol.address(), symbol.size()) else { continue };
            let name = symbol.name_bytes().unwrap_or_default();
            // Global symbols come last, so they win.
            self.symbols.extend(str::from_utf8(name).map(|name| (name, range.start)));
            let is_label = symbol.is_global() && self.is_code(range.start);
            match symbol.kind() {
                SymbolKind::Data if !range.is_empty() => &mut self.variables,
                SymbolKind::Text => &mut self.functions,
                _ if is_label => &mut self.functions,
                _ => continue,
            }
            .push((range, String::from_utf8_lossy(name)));
        }
        for named in [&mut self.sections, &mut self.functions, &mut self.variables] {
            named.sort_by_key(|(range, _)| (range.start, range.end));
        }
        // A label within a function, such as a linker's, must not hide the rest of it.
        self.functions.dedup_by(|(label, _), (around, _)| {
            label.start == label.end && around.contains(&label.start)
        });
    }

    /// Whether it has a codec's runtime, known by its message, but not the symbols that come with it.
    pub fn has_lost_its_cells(&self) -> bool {
        const MESSAGE: &[u8] = b"memloom: memory fault at address";
        self.cells.is_none() && self.elf.windows(MESSAGE.len()).any(|bytes| bytes == MESSAGE)
    }

    pub fn address(&self, symbol: &str) -> Option<u32> {
        self.symbols.get(symbol).copied()
    }

    #[inline]
    pub fn is_code(&self, address: u32) -> bool {
        self.code.iter().any(|(range, _)| range.contains(&address))
    }

    #[inline]
    pub fn is_runtime(&self, pc: u32) -> bool {
        self.cells.as_ref().is_some_and(|cells| cells.runtime.contains(&pc))
    }

    /// Whether a physical address is in a cell.
    #[inline]
    pub fn is_protected(&self, address: u32) -> bool {
        self.cells.as_ref().is_some_and(|cells| cells.owner(address).is_some())
    }

    /// Whether a physical address is in a cell to which no repair is written back.
    #[inline]
    pub(crate) fn is_read_only(&self, address: u32) -> bool {
        self.cells.as_ref().is_some_and(|cells| cells.is_read_only(address))
    }

    /// The recorded access that the instruction at `pc` is a part of.
    pub fn site(&self, pc: u32) -> Option<&Record> {
        let before = &self.sites[..self.sites.partition_point(|site| site.start <= pc)];
        before.last().filter(|site| pc < site.end)
    }

    /// The instruction that the file has at `pc`, and its length.
    pub fn instruction(&self, pc: u32) -> Option<(Instruction, u32)> {
        let (range, bytes) = self.code.iter().find(|(range, _)| range.contains(&pc))?;
        decode(bytes.get((pc - range.start) as usize..)?, self.isa)
    }

    pub fn function(&self, pc: u32) -> &str {
        let function = before(&self.functions, pc).filter(|_| self.is_code(pc));
        function.map_or("(unknown)", |(_, name)| name)
    }

    /// Where there is no record, machine code still shows whether an access is to the stack.
    pub fn origin(&self, pc: u32) -> &'static str {
        let is_by_stack_pointer =
            |(it, _): (Instruction, u32)| it.op.memory().is_some() && it.rs1 == Register::SP;
        match self.site(pc) {
            _ if self.is_runtime(pc) => "runtime",
            Some(site) => site.origin.name(),
            None if self.instruction(pc).is_some_and(is_by_stack_pointer) => "other, by sp",
            None => "other",
        }
    }

    /// The stack, by the program's own addresses, if its symbols are picolibc's.
    pub fn stack(&self) -> Option<Range<u32>> {
        Some(self.address("__heap_end")?..self.address("__stack")?).filter(|it| !it.is_empty())
    }

    /// What a physical address holds: a variable, or in brackets a larger part of memory.
    pub fn variable(&self, physical: u32) -> &str {
        let owner = self.cells.as_ref().and_then(|cells| cells.owner(physical));
        let address = owner.map_or(physical, |(address, _)| address);
        let heap = || Some(self.address("__heap_start")?..self.address("__heap_end")?);
        let is_in = |range: Option<Range<u32>>| range.is_some_and(|it| it.contains(&address));
        match name_at(&self.variables, address) {
            Some(name) => name,
            None if is_in(self.stack()) => "(stack)",
            None if is_in(heap()) => "(heap)",
            None => name_at(&self.sections, address).unwrap_or("(unknown)"),
        }
    }
}
