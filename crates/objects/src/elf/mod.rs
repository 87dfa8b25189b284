//! An editable model of a little-endian RISC-V relocatable object, of either class.
//!
//! Indices are those of the file and stay valid, because entries are only appended. The sections
//! that [`Object::write`] derives (symbols, strings, relocations) are left as `SHT_NULL` entries.

mod read;
mod write;

use memloom_riscv::{Isa, Xlen, architecture_attribute};
use object::elf::{self, RelocationType, SectionFlags, SectionType, SymbolBind, SymbolType};

pub(crate) use read::{Header32, Header64, class_of, defined_symbols};

#[derive(Clone, Debug)]
pub struct Object {
    pub xlen: Xlen,
    pub flags: u32,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: String,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u32,
    /// Never compressed. Empty for `SHT_NOBITS`, and only the flag word for `SHT_GROUP`.
    pub data: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// The size of an `SHT_NOBITS` section.
    pub reserved_size: u32,
    pub entry_size: u32,
    /// The section that `sh_link` names, as for `SHF_LINK_ORDER`.
    pub link: Option<usize>,
    /// The `SHT_GROUP` section that this one is kept or discarded with.
    pub group: Option<usize>,
    /// The symbol that names an `SHT_GROUP` section.
    pub signature: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub kind: RelocationType,
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub name: String,
    pub section: Option<usize>,
    pub value: u32,
    /// Only a constant of a 64-bit object has any.
    pub upper_value_bits: u32,
    pub size: u32,
    pub bind: SymbolBind,
    pub kind: SymbolType,
    /// Visibility and the processor's flags.
    pub other: elf::SymbolOther,
    /// What a symbol without a section is: `SHN_UNDEF`, `SHN_ABS` or `SHN_COMMON`.
    pub special_section: elf::SymbolSection,
}

impl Object {
    pub fn section_named(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| section.name == name)
    }

    pub fn add_section(&mut self, section: Section) -> usize {
        self.sections.push(section);
        self.sections.len() - 1
    }

    pub fn add_symbol(&mut self, symbol: Symbol) -> usize {
        self.symbols.push(symbol);
        self.symbols.len() - 1
    }

    /// Names a place in code. Linker relaxation adjusts symbols but not addends, so a section and
    /// an offset would not do.
    pub fn add_label(&mut self, section: usize, offset: u32) -> usize {
        // Assemblers give their own labels this name, so `ld -X` drops it and disassemblers hide it.
        let name = ".L0 ".to_owned();
        self.add_symbol(Symbol { name, section: Some(section), value: offset, ..Symbol::default() })
    }

    /// The name of the file that it was compiled from, by its symbols.
    pub fn source_file(&self) -> Option<&str> {
        Some(&self.symbols.iter().find(|symbol| symbol.kind == elf::STT_FILE)?.name)
    }

    /// What the object's code was built for.
    pub fn isa(&self) -> Isa {
        let isa = Isa::of(self.xlen, self.architecture().as_deref());
        Isa { is_embedded: isa.is_embedded || self.flags & elf::EF_RISCV_RVE.0 != 0, ..isa }
    }

    /// `Tag_RISCV_arch`, such as `rv32i2p1_m2p0`.
    pub fn architecture(&self) -> Option<String> {
        let section =
            self.sections.iter().find(|section| section.kind == elf::SHT_RISCV_ATTRIBUTES)?;
        architecture_attribute(&section.data).map(str::to_owned)
    }
}

impl Section {
    /// An empty section that takes no room in the running program.
    pub fn unloaded(name: &str) -> Self {
        Section { name: name.to_owned(), kind: elf::SHT_PROGBITS, align: 1, ..Section::default() }
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }
}

impl Relocation {
    /// Whether it gives an instruction's operand, as opposed to permitting relaxation.
    pub fn is_operand(&self) -> bool {
        !matches!(self.kind, elf::R_RISCV_RELAX | elf::R_RISCV_NONE)
    }

    /// Whether it belongs to an `auipc` and the `jalr` behind it.
    pub fn is_call(&self) -> bool {
        matches!(self.kind, elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT)
    }
}

impl Symbol {
    pub fn undefined(name: &str) -> Self {
        Symbol { name: name.to_owned(), bind: elf::STB_GLOBAL, ..Symbol::default() }
    }

    pub fn is_undefined(&self) -> bool {
        self.section.is_none() && self.special_section == elf::SHN_UNDEF
    }
}
