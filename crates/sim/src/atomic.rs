//! The A extension.

use crate::bits::{sign_extend, truncate};
use crate::execute::{load, store};
use crate::{Bus, Hart, Trap};
use memloom_riscv::{Instruction, Memory, Op};

impl Hart {
    /// Returns the value for `rd`.
    #[inline(never)]
    pub(crate) fn execute_atomic(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        Instruction { op, rs1, rs2, .. }: Instruction,
    ) -> Result<u64, Trap> {
        let Some(Memory::Atomic { bytes }) = op.memory() else { return Err(Trap::Illegal { pc }) };
        let (address, operand) = (self.get(rs1), truncate(self.get(rs2), bytes));
        if matches!(op, Op::ScW | Op::ScD) {
            // As in QEMU, a reservation holds for as long as the word has the value that was read.
            let holds = self.reservation.is_some_and(|(reserved, read)| {
                u64::from(reserved) == address && bus.load(reserved, bytes) == Some(read)
            });
            if holds {
                store(pc, bus, address, bytes, operand)?;
            }
            self.reservation = None;
            return Ok(u64::from(!holds));
        }
        if !address.is_multiple_of(bytes.into()) {
            return Err(Trap::Misaligned { pc, address });
        }
        let signed = |value: &u64| sign_extend(*value, bytes);
        let old = load(pc, bus, address, bytes);
        if matches!(op, Op::LrW | Op::LrD) {
            self.reservation = Some((address as u32, old?));
            return Ok(signed(&old?) as u64);
        }
        let old = old.map_err(|_| Trap::Store { pc, address })?;
        let new = match op {
            Op::AmoaddW | Op::AmoaddD => old.wrapping_add(operand),
            Op::AmoxorW | Op::AmoxorD => old ^ operand,
            Op::AmoandW | Op::AmoandD => old & operand,
            Op::AmoorW | Op::AmoorD => old | operand,
            Op::AmominW | Op::AmominD => std::cmp::min_by_key(old, operand, signed),
            Op::AmomaxW | Op::AmomaxD => std::cmp::max_by_key(old, operand, signed),
            Op::AmominuW | Op::AmominuD => old.min(operand),
            Op::AmomaxuW | Op::AmomaxuD => old.max(operand),
            _ => operand,
        };
        store(pc, bus, address, bytes, new)?;
        Ok(signed(&old) as u64)
    }
}
