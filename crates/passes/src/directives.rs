//! Records as assembler directives, the one form that reaches both `-c` and `-S` output.

use memloom_records::{Claim, Origin, Record};

pub fn in_section(section: &str, directives: &str) -> String {
    format!(".pushsection {section},\"\",@progbits\n{directives}.popsection\n")
}

pub fn bytes(bytes: &[u8]) -> String {
    let numbers: Vec<String> = bytes.iter().map(u8::to_string).collect();
    format!(".byte {}\n", numbers.join(","))
}

/// A record whose start, end and perhaps detail are symbols. For use in inline assembly.
pub fn record(claim: Claim, origin: Origin, range: [&str; 2], symbol: Option<&str>) -> String {
    let bytes = Record { start: 0, end: 0, origin, claim }.to_bytes();
    let word = |offset: u32| u32::from_le_bytes(bytes.as_chunks().0[offset as usize / 4]);
    let detail = match symbol {
        Some(name) => {
            format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "$$"))
        }
        None => word(Record::DETAIL_OFFSET).to_string(),
    };
    format!(".4byte {},{},{},{detail}\n", word(0), range[0], range[1])
}
