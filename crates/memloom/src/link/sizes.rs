//! On RV64, picolibc forms sizes that a script defines, such as `__bss_size`, from the pc. That
//! cannot give a small number above 2 GiB. GNU ld turns the `auipc` into a `lui`; for lld, this does.

use memloom_objects::elf::Object;
use object::elf::{R_RISCV_HI20, R_RISCV_LO12_I, R_RISCV_PCREL_HI20, R_RISCV_PCREL_LO12_I};
use std::collections::HashMap;

/// The only bit in which the two instructions differ.
const AUIPC_TO_LUI: u8 = 0x20;

/// Returns whether anything changed.
pub fn make_absolute(object: &mut Object) -> bool {
    let (symbols, mut has_changed) = (&object.symbols, false);
    let is_size = |index: usize| {
        let name = &symbols[index].name;
        let is_named_so = name.starts_with("__")
            && ["_size", "_align", "_offset"].iter().any(|it| name.ends_with(it));
        symbols[index].is_undefined() && is_named_so
    };
    for (index, section) in object.sections.iter_mut().enumerate() {
        let mut highs = HashMap::new();
        for high in &mut section.relocations {
            if high.kind == R_RISCV_PCREL_HI20
                && is_size(high.symbol)
                && let Some(opcode) = section.data.get_mut(high.offset as usize)
            {
                (*opcode, high.kind) = (*opcode | AUIPC_TO_LUI, R_RISCV_HI20);
                highs.insert(high.offset, *high);
            }
        }
        for low in section.relocations.iter_mut().filter(|low| low.kind == R_RISCV_PCREL_LO12_I) {
            let label = &symbols[low.symbol];
            if let Some(high) = highs.get(&label.value).filter(|_| label.section == Some(index)) {
                (low.kind, low.symbol, low.addend) = (R_RISCV_LO12_I, high.symbol, high.addend);
            }
        }
        has_changed |= !highs.is_empty();
    }
    has_changed
}
