//! One instruction, with all that the inner loop leaves out: devices, clocks, traps and the host.

use crate::bits::saturate;
use crate::devices::{self, Devices, Effect, TIMER_PENDING};
use crate::log::{Access, Step};
use crate::machine::State;
use crate::semihosting::{Guest, Reply};
use crate::{Bus, Console, Machine, Ram, RunError, Side, Stop, Trap, World, csr};
use memloom_riscv::{Format, Instruction, Op, Register, SEMIHOSTING_CALL};

struct Board<'a> {
    ram: &'a mut Ram,
    devices: &'a mut Devices,
    time: u64,
    divert: &'a mut dyn FnMut(u32, bool) -> u32,
    accesses: &'a mut Vec<Access>,
    effect: Effect,
}

impl Bus for Board<'_> {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        let address = (self.divert)(address, false);
        let value = self
            .ram
            .load(address, bytes)
            .or_else(|| self.devices.load(self.time, address, bytes))?;
        self.accesses.push(Access::new(address, bytes, None));
        Some(value)
    }

    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let address = (self.divert)(address, true);
        if self.ram.write(address, &value.to_le_bytes()[..bytes.into()]).is_none() {
            self.effect = self.devices.store(self.time, address, bytes, value)?;
        }
        self.accesses.push(Access::new(address, bytes, Some(value)));
        Some(())
    }
}

impl Machine {
    /// Adds the step to the log.
    pub(crate) fn step_with_care(
        &mut self,
        world: &mut dyn World,
        divert: &mut dyn FnMut(u32, bool) -> u32,
    ) -> Result<Option<Stop>, RunError> {
        let (pc, stack_pointer) = (self.hart().pc, self.hart().get(Register::SP));
        let (decoded, first_access) = (self.instruction(pc), self.log.accesses.len());
        let stop = match self.execute(decoded, divert) {
            Ok(Effect::None) if decoded.is_some_and(|(it, _)| it.op == Op::Wfi) => self.wait(pc),
            Ok(Effect::None) => Ok(None),
            Ok(Effect::Print(byte)) => {
                world.note_time(self.state.time);
                world.print(Console::Out, &[byte]).map(|()| None).map_err(RunError::from)
            }
            Ok(Effect::Exit(status)) => Ok(Some(Stop::Exited(status))),
            Err(Trap::Breakpoint { .. }) if self.is_semihosting_call(pc) => self.call_host(world),
            Err(trap) => self.deliver(trap).map(|()| Some(Stop::Trapped(trap))),
        };
        let (index, log) = (self.log.steps.len() as u32, &mut self.log);
        log.steps.push(Step::new(pc, decoded, matches!(stop, Ok(Some(Stop::Trapped(_))))));
        if self.state.hart.get(Register::SP) != stack_pointer {
            log.stack_pointers.push((index, self.state.hart.get(Register::SP)));
        }
        for access in &mut log.accesses[first_access..] {
            access.step = index;
            if devices::involves_time(access.address) {
                self.state.last_use_of_time = Some(self.state.time);
            }
        }
        self.state.time += 1;
        Ok(stop?.or_else(|| self.stray(pc, &self.log.accesses[first_access..])))
    }

    fn execute(
        &mut self,
        decoded: Option<(Instruction, u32)>,
        divert: &mut dyn FnMut(u32, bool) -> u32,
    ) -> Result<Effect, Trap> {
        let State { hart, time, devices, last_use_of_time, .. } = &mut self.state;
        let (instruction, length) = decoded.ok_or(Trap::Fetch { pc: hart.pc })?;
        if matches!(instruction.op.format(), Format::Csr | Format::CsrImmediate)
            && csr::involves_time(instruction.imm as u16)
        {
            hart.control.ticks = devices.ticks(*time);
            hart.control.interrupts_pending = devices.pending(*time);
            *last_use_of_time = Some(*time);
        }
        let (ram, accesses) = (&mut self.ram, &mut self.log.accesses);
        let mut board = Board { ram, devices, time: *time, divert, accesses, effect: Effect::None };
        hart.execute(&mut board, instruction, length)?;
        Ok(board.effect)
    }

    fn stray(&self, pc: u32, accesses: &[Access]) -> Option<Stop> {
        let border = self.blocks.border.as_ref().filter(|_| !accesses.is_empty())?;
        let side = (border.side_of)(pc);
        let strays = |access: &&Access| {
            let is_in = |ranges: &[std::ops::Range<u32>]| {
                ranges.iter().any(|range| range.contains(&access.address))
            };
            let wrong = if is_in(&border.inside) { Side::Outside } else { Side::Inside };
            side == wrong && !is_in(&border.neutral)
        };
        let &Access { address, is_store, .. } = accesses.iter().find(strays)?;
        Some(Stop::Strayed { pc, address, is_store })
    }

    fn wait(&mut self, pc: u32) -> Result<Option<Stop>, RunError> {
        let State { hart, time, devices, .. } = &mut self.state;
        let (enabled, then) = (hart.control.interrupt_enable, *time + 1);
        let wakes = devices.pending(then) & enabled != 0
            || enabled & TIMER_PENDING != 0 && devices.sleep_until_alarm(then);
        if wakes { Ok(None) } else { Err(RunError::Asleep { pc }) }
    }

    fn is_semihosting_call(&self, pc: u32) -> bool {
        let words = [pc.wrapping_sub(4), pc, pc.wrapping_add(4)];
        words.map(|address| self.ram.load(address, 4))
            == SEMIHOSTING_CALL.map(|word| Some(word.into()))
    }

    fn call_host(&mut self, world: &mut dyn World) -> Result<Option<Stop>, RunError> {
        let State { hart, time, devices, host, .. } = &mut self.state;
        let (number, parameter) = (hart.get(Register::A0) as u32, saturate(hart.get(Register::A1)));
        world.note_time(*time);
        let mut guest = Guest {
            ram: &mut self.ram,
            xlen: hart.isa().xlen,
            nanoseconds: devices.nanoseconds(*time),
            accesses: &mut self.log.accesses,
        };
        match host.serve(&mut guest, world, number, parameter)? {
            Reply::Value(value) => hart.set(Register::A0, value),
            Reply::Exit(status) => return Ok(Some(Stop::Exited(status))),
            Reply::Unsupported => return Err(RunError::UnsupportedCall { number, pc: hart.pc }),
        }
        hart.pc += 4;
        hart.control.retired = hart.control.retired.wrapping_add(1);
        Ok(None)
    }

    /// The `mepc`, `mcause` and `mtval` of a trap.
    fn describe(&mut self, pc: u32, trap: Trap) -> Option<(u64, u64, u64)> {
        let (cause, value) = match trap {
            Trap::Jump { address, .. } => return Some((address, 1, address)),
            Trap::Fetch { pc } | Trap::Illegal { pc } => match self.ram.load(pc, 2) {
                None => (1, pc.into()),
                Some(half) if half & 3 != 3 => (2, half),
                Some(_) => (2, self.ram.load(pc, 4)?),
            },
            Trap::Breakpoint { .. } => (3, 0),
            Trap::Misaligned { pc, address } => (
                if matches!(self.instruction(pc)?.0.op, Op::LrW | Op::LrD) { 4 } else { 6 },
                address,
            ),
            Trap::Load { address, .. } => (5, address),
            Trap::Store { address, .. } => (7, address),
            Trap::EnvironmentCall { .. } => (11, 0),
            Trap::Limit { .. } | Trap::Arguments { .. } => return None,
        };
        Some((pc.into(), cause, value))
    }

    fn deliver(&mut self, trap: Trap) -> Result<(), RunError> {
        let (pc, handler) = (self.hart().pc, saturate(self.hart().control.handler()));
        // QEMU would trap for ever; saying why is more use.
        if handler == pc || self.instruction(handler).is_none() {
            return Err(RunError::Unhandled(trap));
        }
        let (place, cause, value) = self.describe(pc, trap).ok_or(RunError::Unhandled(trap))?;
        self.state.hart.control.enter_trap(place, cause, value);
        self.state.hart.pc = handler;
        Ok(())
    }
}
