//! Sections whose format is not followed, and in which therefore no field can grow.

use object::elf;

use super::cursor::{Cursor, Value, Width};
use super::plan::Plan;
use crate::Error;

/// Formats that are known to hold distances in code without relocations.
const OPAQUE_PREFIXES: [&str; 5] =
    [".llvm_bb_addr_map", ".llvm_stackmaps", ".sframe", ".stab", ".zdebug_"];

/// Refuses a section that the moves would make wrong, such as a jump table of single bytes.
pub fn check(section: Cursor, plan: &Plan) -> Result<(), Error> {
    let name = section.section_name();
    if OPAQUE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(Error::Unsupported(format!("moving code that {name} describes")));
    }
    for relocation in section.relocations() {
        let (width, bits_per_byte) = match relocation.kind {
            elf::R_RISCV_SUB6 => (Width::Six, 6),
            // Nothing says whether these two are signed, so their top bit must stay as it is.
            elf::R_RISCV_SUB8 => (Width::Byte, 8),
            elf::R_RISCV_SUB16 => (Width::Half, 8),
            elf::R_RISCV_SUB_ULEB128 => (Width::Leb128, 7),
            _ => continue,
        };
        let cursor = section.source.at(section.place.plus(relocation.offset));
        let field = cursor.clone().field(width)?;
        let Value::Difference { from, to } = field.value else { continue };
        let sign_bits = usize::from(bits_per_byte == 8);
        let bits = (field.bytes.len() * bits_per_byte - sign_bits).min(31);
        let (old, new) = (to.offset.wrapping_sub(from.offset), plan.new_distance(from, to));
        if old >> bits != new >> bits {
            return Err(cursor.unsupported("a distance in code that outgrows its field"));
        }
    }
    Ok(())
}
