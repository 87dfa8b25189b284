//! Instructions that are in no table, because a policy declares them.

use crate::{Op, Register, Xlen};
use memloom_records::instructions::{Declared, Operand, RegisterField};
use std::fmt;

/// A word that is a declared instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Custom<'a> {
    pub declared: &'a Declared,
    pub word: u32,
}

pub fn decode(all: &[Declared], word: u32) -> Option<Custom<'_>> {
    let declared = all.iter().find(|declared| word & declared.mask == declared.bits)?;
    Some(Custom { declared, word })
}

/// Whether some word fits both pairs of a mask and its bits.
pub fn overlap((mask, bits): (u32, u32), (other_mask, other_bits): (u32, u32)) -> bool {
    (bits ^ other_bits) & mask & other_mask == 0
}

/// A standard instruction that shares a word with this mask and its bits.
pub fn standard_overlap(encoding: (u32, u32), xlen: Xlen) -> Option<Op> {
    let overlaps =
        |op: &Op| op.bits(xlen).is_some_and(|bits| overlap(encoding, (op.format().mask(), bits)));
    Op::ALL.iter().copied().find(overlaps)
}

impl Custom<'_> {
    pub fn register(self, field: RegisterField) -> Register {
        Register::from_field(self.word >> field.lowest_bit())
    }

    /// Never `zero`.
    pub fn writes(self) -> Option<Register> {
        let result = self.register(RegisterField::Rd);
        (self.declared.has_result && result != Register::ZERO).then_some(result)
    }

    pub fn reads(self) -> impl Iterator<Item = Register> {
        self.declared.operands.iter().filter_map(move |operand| match operand {
            Operand::Register(field) => Some(self.register(*field)),
            Operand::Address(_) => Some(self.register(RegisterField::Rs1)),
            Operand::Immediate(_) => None,
        })
    }

    /// The base and the offset of a `Memory::At`.
    pub fn address(self) -> (Register, i32) {
        let offset = self.declared.operands.iter().find_map(|operand| match operand {
            Operand::Address(offset) => Some(offset.read(self.word) as i32),
            _ => None,
        });
        (self.register(RegisterField::Rs1), offset.unwrap_or(0))
    }
}

/// As in assembly: the result first, and an address last.
impl fmt::Display for Custom<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |field| self.register(field).name(false).to_string();
        let (mut parts, mut address) = (Vec::new(), None);
        parts.extend(self.declared.has_result.then(|| name(RegisterField::Rd)));
        for operand in &self.declared.operands {
            match operand {
                Operand::Register(RegisterField::Rd) if self.declared.has_result => {}
                Operand::Register(field) => parts.push(name(*field)),
                Operand::Immediate(field) => parts.push(field.read(self.word).to_string()),
                Operand::Address(offset) => {
                    address =
                        Some(format!("{}({})", offset.read(self.word), name(RegisterField::Rs1)))
                }
            }
        }
        parts.extend(address);
        out.write_str(format!("{} {}", self.declared.name, parts.join(", ")).trim_end())
    }
}
