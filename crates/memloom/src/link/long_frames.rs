//! Lets lld link the unwind rules of a function of over 64 KiB, on RV64 above 2 GiB.
//!
//! There the assembler writes a distance as `R_RISCV_SET32` and `R_RISCV_SUB32`, and lld refuses the
//! first for an address with bit 31 set. Adding to a field of zeros is the same, and is not checked.

use memloom_objects::elf::Object;
use object::elf::{R_RISCV_ADD32, R_RISCV_SET32};

/// Returns whether anything changed.
pub fn mend(object: &mut Object) -> bool {
    let mut has_changed = false;
    let sections = object.sections.iter_mut();
    for section in sections.filter(|it| [".debug_frame", ".eh_frame"].contains(&&*it.name)) {
        for relocation in section.relocations.iter_mut().filter(|it| it.kind == R_RISCV_SET32) {
            let rest = section.data.get_mut(relocation.offset as usize..);
            if let Some(field) = rest.and_then(<[u8]>::first_chunk_mut) {
                (*field, relocation.kind, has_changed) = ([0; 4], R_RISCV_ADD32, true);
            }
        }
    }
    has_changed
}
