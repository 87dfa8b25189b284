//! Zcmp, each of whose instructions does the work of several ordinary ones.

use crate::{Format, Instruction, Op, Register, Xlen};

const ZERO: Register = Register::ZERO;
const SP: Register = Register::SP;
/// `ra` and `s0` to `s11`. A register list is a prefix of this.
const SAVED: [u32; 13] = [1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];

pub(crate) fn decode(bits: u32, xlen: Xlen) -> Option<Instruction> {
    let op = Op::matching(bits, xlen)?;
    let saved = |index: u32| Register::from_field(SAVED[index as usize]);
    if op.format() == Format::Pair {
        let [first, second] = [7, 2].map(|at| saved(1 + (bits >> at & 7)));
        let is_reserved = op == Op::CmMvsa01 && first == second;
        return (!is_reserved).then_some(Instruction::new(op, ZERO, first, second, 0));
    }
    let count = match bits >> 4 & 15 {
        0..4 => return None,
        // No list ends at s10.
        15 => 13,
        list => list - 3,
    };
    let frame = (count * u32::from(xlen.bytes())).next_multiple_of(16) + 16 * (bits >> 2 & 3);
    let step = if op == Op::CmPush { -(frame as i32) } else { frame as i32 };
    Some(Instruction::new(op, SP, SP, saved(count - 1), step))
}

impl Instruction {
    /// The ordinary instructions that do what an instruction of Zcmp does. `sp` moves first in a
    /// push and last in a pop, so that an interrupt finds nothing of value below it.
    pub fn expansion(self, xlen: Xlen) -> Option<Vec<Instruction>> {
        if !matches!(self.op.format(), Format::Stack | Format::Pair) {
            return None;
        }
        let add = |to, from, plus| Self::new(Op::Addi, to, from, ZERO, plus);
        let (load, store) = if xlen == Xlen::Rv32 { (Op::Lw, Op::Sw) } else { (Op::Ld, Op::Sd) };
        let count = SAVED.partition_point(|&number| number <= self.rs2.number().into());
        let slots = SAVED[..count].iter().rev().enumerate().map(|(index, &number)| {
            let depth = (index as i32 + 1) * i32::from(xlen.bytes());
            (Register::from_field(number), self.imm.abs() - depth)
        });
        let move_stack = add(SP, SP, self.imm);
        let (a0, a1) = (Register::A0, Register::A1);
        let mut parts = Vec::with_capacity(SAVED.len() + 3);
        match self.op {
            Op::CmMvsa01 => parts.extend([add(self.rs1, a0, 0), add(self.rs2, a1, 0)]),
            Op::CmMva01s => parts.extend([add(a0, self.rs1, 0), add(a1, self.rs2, 0)]),
            Op::CmPush => {
                parts.push(move_stack);
                parts.extend(slots.map(|(value, at)| Self::new(store, ZERO, SP, value, at)));
            }
            pop => {
                parts.extend(slots.map(|(value, at)| Self::new(load, value, SP, ZERO, at)));
                if pop == Op::CmPopretz {
                    parts.push(add(a0, ZERO, 0));
                }
                parts.push(move_stack);
                if pop != Op::CmPop {
                    parts.push(Self::new(Op::Jalr, ZERO, Register::RA, ZERO, 0));
                }
            }
        }
        Some(parts)
    }
}
