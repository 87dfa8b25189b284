//! What each instruction does, for a word of `WORD` bytes.
//!
//! Operands are zero-extended and results are cut to the word, so one expression serves both
//! widths. The `w` instructions of RV64 are the same expressions on four bytes.

use crate::bits::{sign_extend, truncate};
use crate::{Bus, Hart, Trap};
use memloom_riscv::{Format, Instruction, Memory, Op, Register};

impl Hart {
    /// Takes the pc and returns the next, so that a loop can keep it in a register of the host.
    #[inline(always)]
    pub(crate) fn execute_at<const WORD: u8>(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
        length: u32,
    ) -> Result<u32, Trap> {
        let (left, right) = (self.get(instruction.rs1), self.get(instruction.rs2));
        let immediate = instruction.imm as u64;
        let address = truncate(left.wrapping_add(immediate), WORD);
        let signed = |value: u64| sign_extend(value, WORD);
        let from_word = |value: u64| sign_extend(value, 4) as u64;
        let low_word = |value: u64| truncate(value, 4);
        let bits = 8 * u32::from(WORD);
        let place = |value: u64| value as u32 % bits;
        let jump = |address: u64| u32::try_from(address).map_err(|_| Trap::Jump { pc, address });
        let mut next = pc.wrapping_add(length);
        let mut branch_if = |taken: bool| {
            if taken {
                next = pc.wrapping_add(immediate as u32);
            }
            0
        };
        // An instruction without a result has `zero` as its `rd`.
        let result = match instruction.op {
            Op::Lui => immediate,
            Op::Auipc => immediate.wrapping_add(pc.into()),
            Op::Jal => std::mem::replace(&mut next, pc.wrapping_add(immediate as u32)).into(),
            Op::Jalr => std::mem::replace(&mut next, jump(address & !1)?).into(),
            Op::Beq => branch_if(left == right),
            Op::Bne => branch_if(left != right),
            Op::Blt => branch_if(signed(left) < signed(right)),
            Op::Bge => branch_if(signed(left) >= signed(right)),
            Op::Bltu => branch_if(left < right),
            Op::Bgeu => branch_if(left >= right),
            Op::Lb => load(pc, bus, address, 1)? as i8 as u64,
            Op::Lh => load(pc, bus, address, 2)? as i16 as u64,
            Op::Lw => from_word(load(pc, bus, address, 4)?),
            Op::Lbu => load(pc, bus, address, 1)?,
            Op::Lhu => load(pc, bus, address, 2)?,
            Op::Lwu => load(pc, bus, address, 4)?,
            Op::Ld => load(pc, bus, address, 8)?,
            Op::Sb => store(pc, bus, address, 1, right).map(|()| 0)?,
            Op::Sh => store(pc, bus, address, 2, right).map(|()| 0)?,
            Op::Sw => store(pc, bus, address, 4, right).map(|()| 0)?,
            Op::Sd => store(pc, bus, address, 8, right).map(|()| 0)?,
            Op::Addi => address,
            Op::Slti => u64::from(signed(left) < immediate as i64),
            Op::Sltiu => u64::from(left < truncate(immediate, WORD)),
            Op::Xori => left ^ immediate,
            Op::Ori => left | immediate,
            Op::Andi => left & immediate,
            Op::Slli => left << place(immediate),
            Op::Srli => left >> place(immediate),
            Op::Srai => (signed(left) >> place(immediate)) as u64,
            Op::Add => left.wrapping_add(right),
            Op::Sub => left.wrapping_sub(right),
            Op::Sll => left << place(right),
            Op::Slt => u64::from(signed(left) < signed(right)),
            Op::Sltu => u64::from(left < right),
            Op::Xor => left ^ right,
            Op::Srl => left >> place(right),
            Op::Sra => (signed(left) >> place(right)) as u64,
            Op::Or => left | right,
            Op::And => left & right,
            Op::Addiw => from_word(address),
            Op::Slliw => from_word(left << (immediate % 32)),
            Op::Srliw => from_word(low_word(left) >> (immediate % 32)),
            Op::Sraiw => (left as i32 >> (immediate % 32)) as u64,
            Op::Addw => from_word(left.wrapping_add(right)),
            Op::Subw => from_word(left.wrapping_sub(right)),
            Op::Sllw => from_word(left << (right % 32)),
            Op::Srlw => from_word(low_word(left) >> (right % 32)),
            Op::Sraw => (left as i32 >> (right % 32)) as u64,

            Op::Mul => left.wrapping_mul(right),
            Op::Mulh => ((i128::from(signed(left)) * i128::from(signed(right))) >> bits) as u64,
            Op::Mulhsu => ((i128::from(signed(left)) * i128::from(right)) >> bits) as u64,
            Op::Mulhu => ((u128::from(left) * u128::from(right)) >> bits) as u64,
            Op::Div => divide(signed(left), signed(right)),
            Op::Divu => left.checked_div(right).unwrap_or(u64::MAX),
            Op::Rem => remainder(signed(left), signed(right)),
            Op::Remu => left.checked_rem(right).unwrap_or(left),
            Op::Mulw => from_word(left.wrapping_mul(right)),
            Op::Divw => from_word(divide(sign_extend(left, 4), sign_extend(right, 4))),
            Op::Divuw => from_word(divide(low_word(left) as i64, low_word(right) as i64)),
            Op::Remw => from_word(remainder(sign_extend(left, 4), sign_extend(right, 4))),
            Op::Remuw => from_word(remainder(low_word(left) as i64, low_word(right) as i64)),

            Op::Sh1add => right.wrapping_add(left << 1),
            Op::Sh2add => right.wrapping_add(left << 2),
            Op::Sh3add => right.wrapping_add(left << 3),
            Op::AddUw => right.wrapping_add(low_word(left)),
            Op::Sh1addUw => right.wrapping_add(low_word(left) << 1),
            Op::Sh2addUw => right.wrapping_add(low_word(left) << 2),
            Op::Sh3addUw => right.wrapping_add(low_word(left) << 3),
            Op::SlliUw => low_word(left) << place(immediate),

            Op::Andn => left & !right,
            Op::Orn => left | !right,
            Op::Xnor => left ^ !right,
            Op::Min => signed(left).min(signed(right)) as u64,
            Op::Max => signed(left).max(signed(right)) as u64,
            Op::Minu => left.min(right),
            Op::Maxu => left.max(right),
            Op::Rol => rotate_right(left, right.wrapping_neg(), WORD),
            Op::Ror => rotate_right(left, right, WORD),
            Op::Rori => rotate_right(left, immediate, WORD),
            Op::Rolw => rotate_right(left, right.wrapping_neg(), 4),
            Op::Rorw => rotate_right(left, right, 4),
            Op::Roriw => rotate_right(left, immediate, 4),
            Op::Clz => (left.leading_zeros() - (64 - bits)).into(),
            Op::Ctz => left.trailing_zeros().min(bits).into(),
            Op::Cpop => left.count_ones().into(),
            Op::Clzw => (left as u32).leading_zeros().into(),
            Op::Ctzw => (left as u32).trailing_zeros().into(),
            Op::Cpopw => (left as u32).count_ones().into(),
            Op::SextB => left as i8 as u64,
            Op::SextH => left as i16 as u64,
            Op::ZextH => truncate(left, 2),
            Op::Rev8 => left.swap_bytes() >> (64 - bits),
            Op::OrcB => u64::from_le_bytes(left.to_le_bytes().map(|byte| 255 * byte.min(1))),

            Op::Bclr => left & !(1 << place(right)),
            Op::Bclri => left & !(1 << place(immediate)),
            Op::Bext => left >> place(right) & 1,
            Op::Bexti => left >> place(immediate) & 1,
            Op::Binv => left ^ 1 << place(right),
            Op::Binvi => left ^ 1 << place(immediate),
            Op::Bset => left | 1 << place(right),
            Op::Bseti => left | 1 << place(immediate),

            Op::Csrrw | Op::Csrrs | Op::Csrrc | Op::Csrrwi | Op::Csrrsi | Op::Csrrci => {
                self.access_control_register(instruction).ok_or(Trap::Illegal { pc })?
            }
            // Nothing raises interrupts, and the specification lets `wfi` return at once.
            Op::Fence | Op::FenceI | Op::Wfi => 0,
            Op::Mret => {
                next = jump(self.control.leave_trap())?;
                self.reservation = None;
                0
            }
            Op::Ecall => return Err(Trap::EnvironmentCall { pc }),
            Op::Ebreak => return Err(Trap::Breakpoint { pc }),
            Op::Unimp | Op::Sret => return Err(Trap::Illegal { pc }),
            _ => return self.execute_other::<WORD>(pc, bus, instruction, next),
        };
        self.registers[instruction.rd.index()] = truncate(result, WORD);
        self.registers[0] = 0;
        self.control.retired = self.control.retired.wrapping_add(1);
        Ok(next)
    }

    /// A, F, D and Zcmp, which would crowd the inner loop.
    #[inline(never)]
    fn execute_other<const WORD: u8>(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
        mut next: u32,
    ) -> Result<u32, Trap> {
        let retired = self.control.retired.wrapping_add(1);
        if let Some(Memory::Atomic { .. }) = instruction.op.memory() {
            let result = self.execute_atomic(pc, bus, instruction)?;
            self.set(instruction.rd, result);
        } else if let Some(parts) = instruction.expansion(self.isa().xlen) {
            let (before, length) = (self.registers, next.wrapping_sub(pc));
            for part in parts {
                let outcome = self.execute_at::<WORD>(pc, bus, part, length);
                next = outcome.inspect_err(|_| {
                    (self.registers, self.control.retired) = (before, retired.wrapping_sub(1));
                })?;
                self.stack_accesses[0] += u64::from(matches!(part.op, Op::Lw | Op::Ld));
                self.stack_accesses[1] += u64::from(matches!(part.op, Op::Sw | Op::Sd));
            }
        } else {
            self.execute_float(pc, bus, instruction)?;
        }
        self.control.retired = retired;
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

fn divide(dividend: i64, divisor: i64) -> u64 {
    if divisor == 0 { u64::MAX } else { dividend.wrapping_div(divisor) as u64 }
}

fn remainder(dividend: i64, divisor: i64) -> u64 {
    if divisor == 0 { dividend as u64 } else { dividend.wrapping_rem(divisor) as u64 }
}

#[inline(always)]
fn rotate_right(value: u64, places: u64, bytes: u8) -> u64 {
    match bytes {
        4 => (value as i32).rotate_right(places as u32) as u64,
        _ => value.rotate_right(places as u32),
    }
}
