//! What each instruction does, for a word of `WORD` bytes.

use crate::arithmetic::{branches, compute};
use crate::bits::truncate;
use crate::{Bus, Hart, Trap};
use memloom_riscv::{Format, Instruction, Memory, Op, Register};

/// What comes of [`Hart::execute_common`].
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Next,
    Jump(u32),
    /// Nothing was done: it is for [`Hart::execute_rare`].
    Rare,
}

impl Hart {
    /// Takes the pc and returns the next.
    #[inline(always)]
    pub(crate) fn execute_at<const WORD: u8>(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
        length: u32,
    ) -> Result<u32, Trap> {
        let next = pc.wrapping_add(length);
        match self.execute_common::<WORD>(pc, bus, instruction, next)? {
            Flow::Next => Ok(next),
            Flow::Jump(target) => Ok(target),
            Flow::Rare => self.execute_rare::<WORD>(pc, bus, instruction, next),
        }
    }

    /// Integer arithmetic, jumps, loads and stores: the body of the inner loop.
    #[inline(always)]
    pub(crate) fn execute_common<const WORD: u8>(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        Instruction { op, rd, rs1, rs2, imm }: Instruction,
        next: u32,
    ) -> Result<Flow, Trap> {
        let (left, right) = (self.get(rs1), self.get(rs2));
        let address = || truncate(left.wrapping_add(imm as u64), WORD);
        let mut write = |result: u64, flow: Flow| {
            self.registers[rd.index()] = truncate(result, WORD);
            self.registers[0] = 0;
            flow
        };
        let relative = || pc.wrapping_add_signed(imm);
        let branch = |op: Op| match branches::<WORD>(op, left, right) {
            Some(true) => Flow::Jump(relative()),
            _ => Flow::Next,
        };
        Ok(match op {
            Op::Auipc => write((imm as u64).wrapping_add(pc.into()), Flow::Next),
            Op::Jal => write(next.into(), Flow::Jump(relative())),
            Op::Jalr => write(next.into(), Flow::Jump(jump(pc, address() & !1)?)),
            Op::Beq => branch(Op::Beq),
            Op::Bne => branch(Op::Bne),
            Op::Blt => branch(Op::Blt),
            Op::Bge => branch(Op::Bge),
            Op::Bltu => branch(Op::Bltu),
            Op::Bgeu => branch(Op::Bgeu),
            Op::Lb => write(load(pc, bus, address(), 1)? as i8 as u64, Flow::Next),
            Op::Lh => write(load(pc, bus, address(), 2)? as i16 as u64, Flow::Next),
            Op::Lw => write(load(pc, bus, address(), 4)? as i32 as u64, Flow::Next),
            Op::Lbu => write(load(pc, bus, address(), 1)?, Flow::Next),
            Op::Lhu => write(load(pc, bus, address(), 2)?, Flow::Next),
            Op::Lwu => write(load(pc, bus, address(), 4)?, Flow::Next),
            Op::Ld => write(load(pc, bus, address(), 8)?, Flow::Next),
            Op::Sb => store(pc, bus, address(), 1, right).map(|()| Flow::Next)?,
            Op::Sh => store(pc, bus, address(), 2, right).map(|()| Flow::Next)?,
            Op::Sw => store(pc, bus, address(), 4, right).map(|()| Flow::Next)?,
            Op::Sd => store(pc, bus, address(), 8, right).map(|()| Flow::Next)?,
            _ => match compute::<WORD>(op, left, right, imm) {
                Some(result) => write(result, Flow::Next),
                None => Flow::Rare,
            },
        })
    }

    /// The system's instructions, A, F, D and Zcmp, which would crowd the inner loop.
    #[inline(never)]
    pub(crate) fn execute_rare<const WORD: u8>(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
        mut next: u32,
    ) -> Result<u32, Trap> {
        match instruction.op {
            Op::Csrrw | Op::Csrrs | Op::Csrrc | Op::Csrrwi | Op::Csrrsi | Op::Csrrci => {
                let old = self.access_control_register(instruction).ok_or(Trap::Illegal { pc })?;
                self.set(instruction.rd, old);
            }
            // The specification lets `wfi` return at once. Waiting is the board's business.
            Op::Fence | Op::FenceI | Op::Wfi => {}
            Op::Mret => {
                next = jump(pc, self.control.leave_trap())?;
                self.reservation = None;
            }
            Op::Ecall => return Err(Trap::EnvironmentCall { pc }),
            Op::Ebreak => return Err(Trap::Breakpoint { pc }),
            Op::Unimp | Op::Sret => return Err(Trap::Illegal { pc }),
            op if matches!(op.memory(), Some(Memory::Atomic { .. })) => {
                let result = self.execute_atomic(pc, bus, instruction)?;
                self.set(instruction.rd, result);
            }
            _ => match instruction.expansion(self.isa().xlen) {
                Some(parts) => {
                    let (before, length) = (self.registers, next.wrapping_sub(pc));
                    for part in parts {
                        let outcome = self.execute_at::<WORD>(pc, bus, part, length);
                        next = outcome.inspect_err(|_| self.registers = before)?;
                    }
                }
                None => self.execute_float(pc, bus, instruction)?,
            },
        }
        Ok(next)
    }

    fn access_control_register(&mut self, instruction: Instruction) -> Option<u64> {
        let Instruction { op, rs1, imm, .. } = instruction;
        let operand =
            if op.format() == Format::CsrImmediate { rs1.number().into() } else { self.get(rs1) };
        let old = self.control.read(imm as u16)?;
        let new = match op {
            Op::Csrrw | Op::Csrrwi => operand,
            _ if rs1 == Register::ZERO => return Some(old),
            Op::Csrrs | Op::Csrrsi => old | operand,
            _ => old & !operand,
        };
        self.control.write(imm as u16, new).map(|()| old)
    }
}

#[inline(always)]
pub(crate) fn load(pc: u32, bus: &mut impl Bus, address: u64, bytes: u8) -> Result<u64, Trap> {
    let trap = Trap::Load { pc, address };
    bus.load(address.try_into().map_err(|_| trap)?, bytes).ok_or(trap)
}

#[inline(always)]
pub(crate) fn store(
    pc: u32,
    bus: &mut impl Bus,
    address: u64,
    bytes: u8,
    value: u64,
) -> Result<(), Trap> {
    let trap = Trap::Store { pc, address };
    bus.store(address.try_into().map_err(|_| trap)?, bytes, value).ok_or(trap)
}

#[inline(always)]
fn jump(pc: u32, address: u64) -> Result<u32, Trap> {
    u32::try_from(address).map_err(|_| Trap::Jump { pc, address })
}
