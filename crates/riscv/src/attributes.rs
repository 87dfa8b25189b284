//! The `.riscv.attributes` section.

use object::LittleEndian;
use object::elf::{FileHeader32, Tag_File};
use object::read::elf::AttributesSection;

const TAG_RISCV_ARCH: u64 = 5;

/// `Tag_RISCV_arch`, such as `rv32i2p1_m2p0`. The section is alike in both classes of ELF.
pub fn architecture_attribute(section: &[u8]) -> Option<&str> {
    let vendors = AttributesSection::<FileHeader32<_>>::new(LittleEndian, section).ok()?;
    let mut vendors = vendors.subsections().ok()?.map_while(Result::ok);
    let riscv = vendors.find(|vendor| vendor.vendor() == b"riscv")?;
    let mut scopes = riscv.subsubsections().map_while(Result::ok);
    let mut attributes = scopes.find(|scope| scope.tag() == Tag_File)?.attributes();
    loop {
        match attributes.read_tag().ok()?? {
            TAG_RISCV_ARCH => return str::from_utf8(attributes.read_string().ok()?).ok(),
            // The psABI gives odd tags a string, and even ones an integer.
            tag if tag % 2 == 1 => attributes.read_string().map(drop).ok()?,
            _ => attributes.read_integer().map(drop).ok()?,
        }
    }
}
