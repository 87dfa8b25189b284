//! Encodings in the notation of riscv-opcodes: `madd rd rs1 rs2 rs3 26..25=0 14..12=0 6..0=0x5b`.

use memloom_records::instructions::{Immediate, RegisterField};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub name: Option<String>,
    pub mask: u32,
    pub bits: u32,
    /// In the order `rd`, `rs1`, `rs2`, `rs3`.
    pub registers: Vec<RegisterField>,
    /// In the order of the line.
    pub immediates: Vec<Immediate>,
}

const REGISTERS: [(&str, RegisterField); 4] = [
    ("rd", RegisterField::Rd),
    ("rs1", RegisterField::Rs1),
    ("rs2", RegisterField::Rs2),
    ("rs3", RegisterField::Rs3),
];

/// The name, the highest and the lowest bit, and whether it has a sign.
const IMMEDIATES: [(&str, u32, u32, bool); 20] = [
    ("imm12", 31, 20, true),
    (STORE_HIGH, 31, 25, true),
    (STORE_LOW, 11, 7, true),
    ("simm5", 19, 15, true),
    ("imm20", 31, 12, false),
    ("imm2", 21, 20, false),
    ("imm3", 22, 20, false),
    ("imm4", 23, 20, false),
    ("imm5", 24, 20, false),
    ("imm6", 25, 20, false),
    ("shamtw4", 23, 20, false),
    ("shamtw", 24, 20, false),
    ("shamtd", 25, 20, false),
    ("shamtq", 26, 20, false),
    ("bs", 31, 30, false),
    ("rnum", 23, 20, false),
    ("zimm", 19, 15, false),
    ("zimm5", 19, 15, false),
    ("zimm10", 29, 20, false),
    ("zimm11", 30, 20, false),
];
const STORE_HIGH: &str = "imm12hi";
const STORE_LOW: &str = "imm12lo";

/// Whether a load or a store has its offset there.
pub fn is_offset(field: &Immediate) -> bool {
    field.is_signed && matches!(field.runs[..], [(31, 20)] | [(31, 25), (11, 7)])
}

/// Reads the line of this instruction. A dot in a line's name stands for an underscore, and a text
/// of one line need not have the name.
pub fn find(text: &str, name: &str) -> Result<Line, String> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines: Vec<&str> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('$')).collect();
    let has_name = |line: &&&str| {
        line.split_whitespace().next().is_some_and(|first| first.replace('.', "_") == name)
    };
    match (&lines[..], &lines.iter().filter(has_name).collect::<Vec<_>>()[..]) {
        (&[line], _) | (_, &[&line]) => parse(line),
        (_, []) => Err("no line of the encodings has its name".to_owned()),
        _ => Err("several lines of the encodings have its name".to_owned()),
    }
}

fn number(text: &str) -> Option<u32> {
    match (text.strip_prefix("0x"), text.strip_prefix("0b")) {
        (Some(digits), _) => u32::from_str_radix(digits, 16).ok(),
        (_, Some(digits)) => u32::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok(),
    }
}

/// Of `14..12`, `12`, `rs2`, `imm12` or `uimm[24..20]`: the highest and the lowest bit.
fn run(text: &str) -> Option<(u32, u32)> {
    if let Some((_, field)) = REGISTERS.iter().find(|(name, _)| *name == text) {
        return Some((field.lowest_bit() + 4, field.lowest_bit()));
    } else if let Some(&(_, highest, lowest, _)) = IMMEDIATES.iter().find(|each| each.0 == text) {
        return Some((highest, lowest));
    }
    let bracketed = ["simm[", "uimm["].iter().find_map(|start| text.strip_prefix(start));
    let text = bracketed.map_or(Some(text), |rest| rest.strip_suffix(']'))?;
    let (highest, lowest) = text.split_once("..").unwrap_or((text, text));
    let (highest, lowest) = (highest.parse().ok()?, lowest.parse().ok()?);
    (lowest <= highest && highest < 32).then_some((highest, lowest))
}

fn parse(text: &str) -> Result<Line, String> {
    let (mut line, mut taken) = (Line::default(), 0);
    let mut words = text.split_whitespace().peekable();
    let is_name = |word: &&str| {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._".contains(letter);
        run(word).is_none() && word.chars().all(is_plain)
    };
    line.name = words.next_if(is_name).map(str::to_owned);
    let words: Vec<&str> = words.collect();
    for &word in &words {
        let (field, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        let is_operand = field.starts_with(char::is_alphabetic);
        let (highest, lowest) = run(field).filter(|_| is_operand || value.is_some()).ok_or(format!(
            "`{word}` is no field that memloom knows; write an immediate as simm[HIGH..LOW] or uimm[HIGH..LOW]"
        ))?;
        let mask = u32::MAX >> (31 - highest + lowest) << lowest;
        if taken & mask != 0 {
            return Err(format!(
                "`{word}` has bit {}, and so has another field",
                (taken & mask).ilog2()
            ));
        }
        taken |= mask;
        if let Some(value) = value {
            let value = number(value).filter(|&value| value <= mask >> lowest);
            line.bits |=
                value.ok_or(format!("the value in `{word}` does not fit its bits"))? << lowest;
            line.mask |= mask;
        } else if let Some(&(_, register)) = REGISTERS.iter().find(|(name, _)| *name == word) {
            line.registers.push(register);
        } else if word != STORE_LOW {
            let mut runs = vec![(highest, lowest)];
            runs.extend(run(STORE_LOW).filter(|_| word == STORE_HIGH));
            let is_signed =
                word.starts_with("simm") || IMMEDIATES.iter().any(|each| each.0 == word && each.3);
            line.immediates.push(Immediate { runs, is_signed });
        }
    }
    line.registers.sort();
    if words.contains(&STORE_HIGH) != words.contains(&STORE_LOW) {
        Err(format!("{STORE_HIGH} and {STORE_LOW} go together"))
    } else if taken != u32::MAX {
        Err(format!("bit {} belongs to no field", (!taken).ilog2()))
    } else if line.mask & 0x7f != 0x7f {
        Err("the opcode, in bits 6..0, must be fixed".to_owned())
    } else if line.bits & 3 != 3 || line.bits & 0x1c == 0x1c {
        Err(format!("{:#04x} is not the opcode of a 32-bit instruction", line.bits & 0x7f))
    } else {
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Op, Xlen};

    #[test]
    fn standard_lines_give_the_encodings_of_the_table() {
        let text = "\u{feff}# Some of rv_i\r\n$import rv_zbb::andn\r\n\
            sw imm12hi rs1 rs2 imm12lo 14..12=2 6..2=0x08 1..0=3 # a store\r\n\r\n\
            lui rd imm20 6..2=0x0D 1..0=3\r\n\
            sext.b rd rs1 31..20=0x604 14=0 13..12=0b01 6..2=0x04 1..0=3\r\n";
        for (name, op) in [("sw", Op::Sw), ("lui", Op::Lui), ("sext_b", Op::SextB)] {
            let line = find(text, name).unwrap();
            assert_eq!((line.mask, Some(line.bits)), (op.format().mask(), op.bits(Xlen::Rv32)));
            assert_eq!(line.name.as_deref(), Some(op.mnemonic()));
        }
        assert!(is_offset(&find(text, "sw").unwrap().immediates[0]));
        assert_eq!(find(text, "sh").unwrap_err(), "no line of the encodings has its name");
    }

    #[test]
    fn mistakes_are_named() {
        for (line, complaint) in [
            ("rd imm20 6..0=0x80", "the value in `6..0=0x80` does not fit its bits"),
            ("rd imm20 rs1 6..0=11", "`rs1` has bit 19, and so has another field"),
            ("rd rs1 imm12 6..0=11", "bit 14 belongs to no field"),
            ("rd imm20 6..0=0x1f", "0x1f is not the opcode of a 32-bit instruction"),
            ("rd imm20 6..0=2", "0x02 is not the opcode of a 32-bit instruction"),
            ("rd imm20 uimm[6..2] 1..0=3", "the opcode, in bits 6..0, must be fixed"),
            ("rd imm12hi 24..12=0 6..0=11", "imm12hi and imm12lo go together"),
            ("x rd jimm20 6..0=11", "`jimm20` is no field"),
            ("rd 12..31=0 6..0=11", "`12..31=0` is no field"),
        ] {
            assert!(parse(line).unwrap_err().starts_with(complaint), "{line}: {:?}", parse(line));
        }
    }
}
