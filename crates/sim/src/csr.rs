//! The control and status registers of a core that has machine mode only.

use crate::bits::truncate;
use memloom_riscv::{Isa, Xlen};

const INTERRUPTS_ENABLED: u64 = 1 << 3;
const INTERRUPTS_WERE_ENABLED: u64 = 1 << 7;
const PREVIOUS_MODE: u64 = 3 << 11;
/// Zero while floating point is off, and all ones once its state has changed.
const FLOAT_STATE: u64 = 3 << 13;
const TRAP_STATE: u64 = INTERRUPTS_ENABLED | INTERRUPTS_WERE_ENABLED | PREVIOUS_MODE;
/// A, C, D, F and M, as `misa` shows them.
const EXTENSIONS: u64 = 0x102d;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ControlRegisters {
    isa: Isa,
    status: u64,
    pub interrupt_enable: u64,
    /// `mip` and `time`, which the board keeps up to date.
    pub interrupts_pending: u64,
    pub ticks: u64,
    trap_vector: u64,
    scratch: u64,
    exception_pc: u64,
    cause: u64,
    trap_value: u64,
    pub float_flags: u8,
    pub rounding_mode: u8,
    /// Every instruction takes one cycle, so this is also `cycle`.
    pub retired: u64,
}

/// `satp`, delegation, `mcounteren` and physical memory protection. Start-up code often sets them,
/// and the specification lets them be zero for good.
fn is_for_lower_modes(number: u16) -> bool {
    matches!(number, 0x180 | 0x302 | 0x303 | 0x306 | 0x3a0..=0x3a3 | 0x3b0..=0x3bf)
}

/// Whether a register shows the time, or decides when an interrupt comes.
pub(crate) fn involves_time(number: u16) -> bool {
    matches!(number, 0x304 | 0x344 | 0xb00..=0xcff)
}

impl ControlRegisters {
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            status: FLOAT_STATE,
            interrupt_enable: 0,
            interrupts_pending: 0,
            ticks: 0,
            trap_vector: 0,
            scratch: 0,
            exception_pc: 0,
            cause: 0,
            trap_value: 0,
            float_flags: 0,
            rounding_mode: 0,
            retired: 0,
        }
    }

    pub fn read(&self, number: u16) -> Option<u64> {
        let bytes = self.isa.xlen.bytes();
        let is_narrow = self.isa.xlen == Xlen::Rv32;
        let value = match number {
            0x001..=0x003 if !self.float_is_on() => return None,
            0x001 => self.float_flags.into(),
            0x002 => self.rounding_mode.into(),
            0x003 => (self.rounding_mode << 5 | self.float_flags).into(),
            0x300 => {
                let is_dirty = self.status & FLOAT_STATE == FLOAT_STATE;
                u64::from(is_dirty) << (8 * bytes - 1) | self.status
            }
            0x301 => {
                let base = if self.isa.is_embedded { 0x10 } else { 0x100 };
                u64::from(bytes / 4) << (8 * bytes - 2) | base | EXTENSIONS
            }
            0x304 => self.interrupt_enable,
            0x305 => self.trap_vector,
            0x340 => self.scratch,
            0x341 => self.exception_pc,
            0x342 => self.cause,
            0x343 => self.trap_value,
            0x310 if is_narrow => 0,
            0x344 => self.interrupts_pending,
            0xf11..=0xf14 => 0,
            _ if is_for_lower_modes(number) => 0,
            0xb00 | 0xb02 | 0xc00 | 0xc02 => self.retired,
            0xb80 | 0xb82 | 0xc80 | 0xc82 if is_narrow => self.retired >> 32,
            0xc01 => self.ticks,
            0xc81 if is_narrow => self.ticks >> 32,
            _ => return None,
        };
        Some(truncate(value, bytes))
    }

    /// For a register that [`Self::read`] has found.
    pub fn write(&mut self, number: u16, value: u64) -> Option<()> {
        if matches!(number, 0x001..=0x003) {
            self.note_float_change();
        }
        match number {
            0x001 => self.float_flags = value as u8 & 31,
            0x002 => self.rounding_mode = value as u8 & 7,
            0x003 => (self.rounding_mode, self.float_flags) = (value as u8 >> 5, value as u8 & 31),
            0x300 => self.status = value & (TRAP_STATE | FLOAT_STATE),
            0x304 => self.interrupt_enable = value & 0x888,
            // The other two modes are reserved, and a write that names one is ignored.
            0x305 if value & 3 < 2 => self.trap_vector = value,
            0x340 => self.scratch = value,
            0x341 => self.exception_pc = value,
            0x342 => self.cause = value,
            0x343 => self.trap_value = value,
            0xb00 | 0xb02 if self.isa.xlen == Xlen::Rv64 => self.retired = value,
            0xb00 | 0xb02 => self.retired = self.retired >> 32 << 32 | value,
            0xb80 | 0xb82 => self.retired = value << 32 | self.retired & 0xffff_ffff,
            0x301 | 0x305 | 0x310 | 0x344 => {}
            _ if is_for_lower_modes(number) => {}
            _ => return None,
        }
        Some(())
    }

    pub fn status(&self) -> u64 {
        self.status
    }

    pub fn without_clocks(&self) -> Self {
        Self { retired: 0, ticks: 0, interrupts_pending: 0, ..*self }
    }

    pub fn interrupts_enabled(&self) -> bool {
        self.status & INTERRUPTS_ENABLED != 0
    }

    pub fn set_interrupts_enabled(&mut self, enabled: bool) {
        self.status =
            self.status & !INTERRUPTS_ENABLED | if enabled { INTERRUPTS_ENABLED } else { 0 };
    }

    #[inline(always)]
    pub fn float_is_on(&self) -> bool {
        self.status & FLOAT_STATE != 0
    }

    #[inline(always)]
    pub fn note_float_change(&mut self) {
        self.status |= FLOAT_STATE;
    }

    pub fn switch_float_off(&mut self) {
        self.status &= !FLOAT_STATE;
    }

    pub fn handler(&self) -> u64 {
        self.trap_vector & !3
    }

    /// Takes an interrupt that comes before the instruction at `pc`, and returns its handler.
    pub fn enter_interrupt(&mut self, pc: u32, number: u32) -> u64 {
        self.enter_trap(pc.into(), 1 << (8 * self.isa.xlen.bytes() - 1) | u64::from(number), 0);
        self.handler().wrapping_add((self.trap_vector & 1) * 4 * u64::from(number))
    }

    pub fn enter_trap(&mut self, pc: u64, cause: u64, value: u64) {
        let previous = if self.interrupts_enabled() { INTERRUPTS_WERE_ENABLED } else { 0 };
        self.status = self.status & !TRAP_STATE | PREVIOUS_MODE | previous;
        (self.exception_pc, self.cause, self.trap_value) = (pc, cause, value);
    }

    /// Returns the address at which to resume.
    pub fn leave_trap(&mut self) -> u64 {
        let enable = self.status & INTERRUPTS_WERE_ENABLED != 0;
        self.status = self.status & !TRAP_STATE | INTERRUPTS_WERE_ENABLED;
        self.set_interrupts_enabled(enable);
        self.exception_pc & !1
    }
}
