use crate::{Format, Instruction, Register};
use std::fmt;

const ROUNDING_MODES: [&str; 8] = ["rne", "rtz", "rdn", "rup", "rmm", "5", "6", "dyn"];

/// Assembly syntax without aliases. A branch or jump shows its distance in bytes.
impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, imm, .. } = *self;
        let is_float = op.float_operands();
        let (rd, rs1, rs2) =
            (self.rd.name(is_float[0]), self.rs1.name(is_float[1]), self.rs2.name(is_float[2]));
        let mode = ROUNDING_MODES[usize::from(self.rounding_mode())];
        let name = op.mnemonic();
        let ordering = ["", ".rl", ".aq", ".aqrl"][(imm & 3) as usize];
        match op.format() {
            Format::Unary => write!(out, "{name} {rd}, {rs1}"),
            Format::Rounded => write!(out, "{name} {rd}, {rs1}, {rs2}, {mode}"),
            Format::RoundedUnary => write!(out, "{name} {rd}, {rs1}, {mode}"),
            Format::Fused => {
                write!(out, "{name} {rd}, {rs1}, {rs2}, {}, {mode}", self.rs3().name(true))
            }
            Format::Stack if self.rs2 == Register::RA => write!(out, "{name} {{ra}}, {imm}"),
            Format::Stack if rs2 == "s0" => write!(out, "{name} {{ra, s0}}, {imm}"),
            Format::Stack => write!(out, "{name} {{ra, s0-{rs2}}}, {imm}"),
            Format::Pair => write!(out, "{name} {rs1}, {rs2}"),
            Format::Registers => write!(out, "{name} {rd}, {rs1}, {rs2}"),
            Format::Immediate | Format::Shift => write!(out, "{name} {rd}, {rs1}, {imm}"),
            Format::Indexed => write!(out, "{name} {rd}, {imm}({rs1})"),
            Format::Store => write!(out, "{name} {rs2}, {imm}({rs1})"),
            Format::Branch => write!(out, "{name} {rs1}, {rs2}, {imm}"),
            Format::Upper => write!(out, "{name} {rd}, {:#x}", imm as u32 >> 12),
            Format::Jump => write!(out, "{name} {rd}, {imm}"),
            Format::Atomic => write!(out, "{name}{ordering} {rd}, {rs2}, ({rs1})"),
            Format::Reserve => write!(out, "{name}{ordering} {rd}, ({rs1})"),
            Format::Csr => write!(out, "{name} {rd}, {imm:#x}, {rs1}"),
            Format::CsrImmediate => write!(out, "{name} {rd}, {imm:#x}, {}", self.rs1.number()),
            Format::Fence if imm == 0x833 => out.write_str("fence.tso"),
            Format::Fence => write!(out, "{name} {}, {}", fence_set(imm >> 4), fence_set(imm)),
            Format::Bare => out.write_str(name),
        }
    }
}

fn fence_set(bits: i32) -> String {
    let letters = "iorw".chars().zip([8, 4, 2, 1]).filter(|(_, bit)| bits & bit != 0);
    Some(letters.map(|(letter, _)| letter).collect::<String>())
        .filter(|set| !set.is_empty())
        .unwrap_or_else(|| "0".to_owned())
}
