//! The UART, the timer with the software interrupt, and the device that powers the board off.

use crate::bits::truncate;

const FINISHER: u32 = 0x10_0000;
const FINISHER_FAILS: u64 = 0x3333;
const FINISHER_PASSES: u64 = 0x5555;

const SOFTWARE_INTERRUPT: u32 = 0x200_0000;
const TIMER_COMPARE: u32 = 0x200_4000;
const TIMER: u32 = 0x200_bff8;
const NANOSECONDS_PER_TICK: u64 = 100;
pub(crate) const SOFTWARE_PENDING: u64 = 1 << 3;
pub(crate) const TIMER_PENDING: u64 = 1 << 7;

const UART: u32 = 0x1000_0000;
const UART_LINE_CONTROL: u32 = UART + 3;
const UART_LINE_STATUS: u32 = UART + 5;
const UART_SCRATCH: u32 = UART + 7;
const TRANSMITTER_IDLE: u8 = 0x60;
/// While this bit of the line control is set, the first register is the baud rate's divisor.
const DIVISOR_LATCH: u8 = 0x80;

/// What a store to a device asks of the board.
pub(crate) enum Effect {
    None,
    Print(u8),
    Exit(i32),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Devices {
    line_control: u8,
    scratch: u8,
    is_software_interrupt_pending: bool,
    timer_compare: u64,
    /// What the program has added to the timer by writing it.
    timer_offset: u64,
    /// The nanoseconds that have passed in `wfi`. Each instruction takes one more.
    slept: u64,
}

pub(crate) fn involves_time(address: u32) -> bool {
    matches!(address & !7, TIMER | TIMER_COMPARE)
}

/// A register of the timer after a store to all or half of it.
fn merge(old: u64, address: u32, bytes: u8, value: u64) -> u64 {
    let shift = 8 * (address & 4);
    old & !(truncate(u64::MAX, bytes) << shift) | truncate(value, bytes) << shift
}

impl Devices {
    /// Here and below, `time` is the number of instructions since reset.
    pub fn nanoseconds(&self, time: u64) -> u64 {
        time.wrapping_add(self.slept)
    }

    pub fn ticks(&self, time: u64) -> u64 {
        (self.nanoseconds(time) / NANOSECONDS_PER_TICK).wrapping_add(self.timer_offset)
    }

    pub fn nanoseconds_to_alarm(&self, time: u64) -> u64 {
        let ticks = self.timer_compare.saturating_sub(self.ticks(time));
        let into_tick = self.nanoseconds(time) % NANOSECONDS_PER_TICK;
        ticks.saturating_mul(NANOSECONDS_PER_TICK).saturating_sub(into_tick)
    }

    /// False if the alarm is centuries away, which is how programs switch it off.
    pub fn sleep_until_alarm(&mut self, time: u64) -> bool {
        let slept = self.slept.checked_add(self.nanoseconds_to_alarm(time));
        slept.filter(|&slept| slept < 1 << 63).map(|slept| self.slept = slept).is_some()
    }

    /// The value of `mip`.
    pub fn pending(&self, time: u64) -> u64 {
        let software = if self.is_software_interrupt_pending { SOFTWARE_PENDING } else { 0 };
        software | if self.ticks(time) >= self.timer_compare { TIMER_PENDING } else { 0 }
    }

    pub fn load(&self, time: u64, address: u32, bytes: u8) -> Option<u64> {
        let is_word = bytes >= 4 && address.is_multiple_of(bytes.into());
        let value = match (address, address & !4) {
            (UART_LINE_STATUS, _) => TRANSMITTER_IDLE.into(),
            (UART_LINE_CONTROL, _) => self.line_control.into(),
            (UART_SCRATCH, _) => self.scratch.into(),
            (UART..UART_SCRATCH | FINISHER, _) => 0,
            (SOFTWARE_INTERRUPT, _) if bytes == 4 => self.is_software_interrupt_pending.into(),
            (_, TIMER_COMPARE) if is_word => self.timer_compare >> (8 * (address & 4)),
            (_, TIMER) if is_word => self.ticks(time) >> (8 * (address & 4)),
            _ => return None,
        };
        Some(truncate(value, bytes))
    }

    pub fn store(&mut self, time: u64, address: u32, bytes: u8, value: u64) -> Option<Effect> {
        let old = self.load(time, address, bytes)?;
        match (address, address & !4) {
            (UART, _) if self.line_control & DIVISOR_LATCH == 0 => {
                return Some(Effect::Print(value as u8));
            }
            (UART_LINE_CONTROL, _) => self.line_control = value as u8,
            (UART_SCRATCH, _) => self.scratch = value as u8,
            (FINISHER, _) if value & 0xffff == FINISHER_PASSES => return Some(Effect::Exit(0)),
            (FINISHER, _) if value & 0xffff == FINISHER_FAILS => {
                return Some(Effect::Exit((truncate(value, bytes) >> 16 & 0xffff) as i32));
            }
            (SOFTWARE_INTERRUPT, _) => self.is_software_interrupt_pending = value & 1 != 0,
            (_, TIMER_COMPARE) => {
                self.timer_compare = merge(self.timer_compare, address, bytes, value);
            }
            (_, TIMER) => {
                let change = truncate(value, bytes).wrapping_sub(old) << (8 * (address & 4));
                self.timer_offset = self.timer_offset.wrapping_add(change);
            }
            _ => {}
        }
        Some(Effect::None)
    }
}
