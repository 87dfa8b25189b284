//! The control and status registers of a core that has machine mode only.

const INTERRUPTS_ENABLED: u32 = 1 << 3;
const INTERRUPTS_WERE_ENABLED: u32 = 1 << 7;
const PREVIOUS_MODE: u32 = 3 << 11;
/// RV32 with A, C, I and M.
const ISA: u32 = 0x4000_1105;

#[derive(Clone, Debug, Default)]
pub(crate) struct ControlRegisters {
    status: u32,
    interrupt_enable: u32,
    trap_vector: u32,
    scratch: u32,
    exception_pc: u32,
    cause: u32,
    trap_value: u32,
    /// Every instruction takes one cycle and one tick, so this is also `cycle` and `time`.
    pub retired: u64,
}

impl ControlRegisters {
    pub fn read(&self, number: u16) -> Option<u32> {
        Some(match number {
            0x300 => self.status,
            0x301 => ISA,
            0x304 => self.interrupt_enable,
            0x305 => self.trap_vector,
            0x340 => self.scratch,
            0x341 => self.exception_pc,
            0x342 => self.cause,
            0x343 => self.trap_value,
            0x310 | 0x344 | 0xf11..=0xf14 => 0,
            0xb00 | 0xb02 | 0xc00..=0xc02 => self.retired as u32,
            0xb80 | 0xb82 | 0xc80..=0xc82 => (self.retired >> 32) as u32,
            _ => return None,
        })
    }

    pub fn write(&mut self, number: u16, value: u32) -> Option<()> {
        match number {
            0x300 => {
                self.status = value & (INTERRUPTS_ENABLED | INTERRUPTS_WERE_ENABLED | PREVIOUS_MODE)
            }
            0x304 => self.interrupt_enable = value & 0x888,
            // The other two modes are reserved, and a write that names one is ignored.
            0x305 if value & 3 < 2 => self.trap_vector = value,
            0x340 => self.scratch = value,
            0x341 => self.exception_pc = value,
            0x342 => self.cause = value,
            0x343 => self.trap_value = value,
            0xb00 | 0xb02 => self.retired = self.retired >> 32 << 32 | u64::from(value),
            0xb80 | 0xb82 => self.retired = u64::from(value) << 32 | self.retired & 0xffff_ffff,
            0x301 | 0x305 | 0x310 | 0x344 => {}
            _ => return None,
        }
        Some(())
    }

    pub fn interrupts_enabled(&self) -> bool {
        self.status & INTERRUPTS_ENABLED != 0
    }

    pub fn set_interrupts_enabled(&mut self, enabled: bool) {
        self.status =
            self.status & !INTERRUPTS_ENABLED | if enabled { INTERRUPTS_ENABLED } else { 0 };
    }

    pub fn handler(&self) -> u32 {
        self.trap_vector & !3
    }

    pub fn enter_trap(&mut self, pc: u32, cause: u32, value: u32) {
        let previous = if self.interrupts_enabled() { INTERRUPTS_WERE_ENABLED } else { 0 };
        self.status = PREVIOUS_MODE | previous;
        (self.exception_pc, self.cause, self.trap_value) = (pc, cause, value);
    }

    /// Returns the address at which to resume.
    pub fn leave_trap(&mut self) -> u32 {
        let enable = self.status & INTERRUPTS_WERE_ENABLED != 0;
        self.status = INTERRUPTS_WERE_ENABLED;
        self.set_interrupts_enabled(enable);
        self.exception_pc & !1
    }
}
