use crate::Trap;
use crate::csr::ControlRegisters;
use memloom_riscv::{Format, Instruction, Op, Register};

/// The return address that [`Hart::call`] gives a function. Nothing may be mapped there.
pub const RETURN_SENTINEL: u32 = 0xffff_fff0;

/// What a hart is connected to. `None` means that the access is refused.
pub trait Bus {
    /// The instruction at `address`, and its length.
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)>;
    /// Reads 1, 2 or 4 bytes, zero-extended. The address need not be aligned.
    fn load(&mut self, address: u32, bytes: u8) -> Option<u32>;
    /// Writes the low 1, 2 or 4 bytes of `value`.
    fn store(&mut self, address: u32, bytes: u8, value: u32) -> Option<()>;
}

/// The state of one core.
#[derive(Clone, Debug, Default)]
pub struct Hart {
    pub pc: u32,
    registers: [u32; 32],
    pub(crate) control: ControlRegisters,
    /// The address and the value of the last `lr.w`.
    reservation: Option<(u32, u32)>,
}

impl Hart {
    #[inline(always)]
    pub fn get(&self, register: Register) -> u32 {
        self.registers[register.index()]
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, value: u32) {
        self.registers[register.index()] = value;
        self.registers[0] = 0;
    }

    /// The MIE bit of `mstatus`.
    pub fn interrupts_enabled(&self) -> bool {
        self.control.interrupts_enabled()
    }

    pub fn set_interrupts_enabled(&mut self, enabled: bool) {
        self.control.set_interrupts_enabled(enabled);
    }

    /// Executes the instruction at `pc` and returns it. After an error nothing has changed.
    #[inline(always)]
    pub fn step(&mut self, bus: &mut impl Bus) -> Result<Instruction, Trap> {
        let (instruction, length) = bus.fetch(self.pc).ok_or(Trap::Fetch { pc: self.pc })?;
        self.execute(bus, instruction, length)?;
        Ok(instruction)
    }

    /// Runs a function until it returns, and gives `a0` and `a1`. The caller sets `sp` and `gp`.
    pub fn call(
        &mut self,
        bus: &mut impl Bus,
        function: u32,
        arguments: &[u32],
        limit: u64,
    ) -> Result<[u32; 2], Trap> {
        let count = arguments.len();
        let argument_registers = self.registers[Register::A0.index()..][..8].get_mut(..count);
        argument_registers.ok_or(Trap::Arguments { count })?.copy_from_slice(arguments);
        self.set(Register::RA, RETURN_SENTINEL);
        self.pc = function;
        for _ in 0..limit {
            self.step(bus)?;
            if self.pc == RETURN_SENTINEL {
                return Ok([self.get(Register::A0), self.get(Register::A1)]);
            }
        }
        Err(Trap::Limit { limit })
    }

    /// Executes `instruction` as if it lay at `pc` and were `length` bytes long.
    #[inline(always)]
    pub fn execute(
        &mut self,
        bus: &mut impl Bus,
        instruction: Instruction,
        length: u32,
    ) -> Result<(), Trap> {
        self.pc = self.execute_at(self.pc, bus, instruction, length)?;
        Ok(())
    }

    /// Takes the pc and returns the next, so that a loop can keep it in a register of the host.
    #[inline(always)]
    pub(crate) fn execute_at(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
        length: u32,
    ) -> Result<u32, Trap> {
        let (left, right) = (self.get(instruction.rs1), self.get(instruction.rs2));
        let immediate = instruction.imm as u32;
        let address = left.wrapping_add(immediate);
        let mut next = pc.wrapping_add(length);
        let mut branch_if = |taken: bool| {
            if taken {
                next = pc.wrapping_add(immediate);
            }
            0
        };
        let (load_trap, store_trap) = (Trap::Load { pc, address }, Trap::Store { pc, address });
        // An instruction without a result has `zero` as its `rd`.
        let result = match instruction.op {
            Op::Lui => immediate,
            Op::Auipc => pc.wrapping_add(immediate),
            Op::Jal => std::mem::replace(&mut next, pc.wrapping_add(immediate)),
            Op::Jalr => std::mem::replace(&mut next, address & !1),
            Op::Beq => branch_if(left == right),
            Op::Bne => branch_if(left != right),
            Op::Blt => branch_if((left as i32) < right as i32),
            Op::Bge => branch_if(left as i32 >= right as i32),
            Op::Bltu => branch_if(left < right),
            Op::Bgeu => branch_if(left >= right),
            Op::Lb => bus.load(address, 1).ok_or(load_trap)? as i8 as u32,
            Op::Lh => bus.load(address, 2).ok_or(load_trap)? as i16 as u32,
            Op::Lw => bus.load(address, 4).ok_or(load_trap)?,
            Op::Lbu => bus.load(address, 1).ok_or(load_trap)?,
            Op::Lhu => bus.load(address, 2).ok_or(load_trap)?,
            Op::Sb => bus.store(address, 1, right).map(|()| 0).ok_or(store_trap)?,
            Op::Sh => bus.store(address, 2, right).map(|()| 0).ok_or(store_trap)?,
            Op::Sw => bus.store(address, 4, right).map(|()| 0).ok_or(store_trap)?,
            Op::Addi => address,
            Op::Slti => u32::from((left as i32) < instruction.imm),
            Op::Sltiu => u32::from(left < immediate),
            Op::Xori => left ^ immediate,
            Op::Ori => left | immediate,
            Op::Andi => left & immediate,
            Op::Slli => left.wrapping_shl(immediate),
            Op::Srli => left.wrapping_shr(immediate),
            Op::Srai => (left as i32).wrapping_shr(immediate) as u32,
            Op::Add => left.wrapping_add(right),
            Op::Sub => left.wrapping_sub(right),
            Op::Sll => left.wrapping_shl(right),
            Op::Slt => u32::from((left as i32) < right as i32),
            Op::Sltu => u32::from(left < right),
            Op::Xor => left ^ right,
            Op::Srl => left.wrapping_shr(right),
            Op::Sra => (left as i32).wrapping_shr(right) as u32,
            Op::Or => left | right,
            Op::And => left & right,
            Op::Mul => left.wrapping_mul(right),
            Op::Mulh => ((i64::from(left as i32) * i64::from(right as i32)) >> 32) as u32,
            Op::Mulhsu => ((i64::from(left as i32) * i64::from(right)) >> 32) as u32,
            Op::Mulhu => ((u64::from(left) * u64::from(right)) >> 32) as u32,
            Op::Div if right == 0 => u32::MAX,
            Op::Div => (left as i32).wrapping_div(right as i32) as u32,
            Op::Divu => left.checked_div(right).unwrap_or(u32::MAX),
            Op::Rem if right == 0 => left,
            Op::Rem => (left as i32).wrapping_rem(right as i32) as u32,
            Op::Remu => left.checked_rem(right).unwrap_or(left),
            Op::LrW => self.load_reserved(pc, bus, left)?,
            Op::ScW => self.store_conditional(pc, bus, left, right)?,
            Op::AmoswapW => update(pc, bus, left, |_| right)?,
            Op::AmoaddW => update(pc, bus, left, |old| old.wrapping_add(right))?,
            Op::AmoxorW => update(pc, bus, left, |old| old ^ right)?,
            Op::AmoandW => update(pc, bus, left, |old| old & right)?,
            Op::AmoorW => update(pc, bus, left, |old| old | right)?,
            Op::AmominW => update(pc, bus, left, |old| (old as i32).min(right as i32) as u32)?,
            Op::AmomaxW => update(pc, bus, left, |old| (old as i32).max(right as i32) as u32)?,
            Op::AmominuW => update(pc, bus, left, |old| old.min(right))?,
            Op::AmomaxuW => update(pc, bus, left, |old| old.max(right))?,
            Op::Csrrw | Op::Csrrs | Op::Csrrc | Op::Csrrwi | Op::Csrrsi | Op::Csrrci => {
                self.access_control_register(instruction).ok_or(Trap::Illegal { pc })?
            }
            // Nothing raises interrupts, and the specification lets `wfi` return at once.
            Op::Fence | Op::FenceI | Op::Wfi => 0,
            Op::Mret => {
                next = self.control.leave_trap();
                self.reservation = None;
                0
            }
            Op::Ecall => return Err(Trap::EnvironmentCall { pc }),
            Op::Ebreak => return Err(Trap::Breakpoint { pc }),
            Op::Unimp | Op::Sret => return Err(Trap::Illegal { pc }),
        };
        self.set(instruction.rd, result);
        self.control.retired = self.control.retired.wrapping_add(1);
        Ok(next)
    }

    fn load_reserved(&mut self, pc: u32, bus: &mut impl Bus, address: u32) -> Result<u32, Trap> {
        check_alignment(pc, address)?;
        let value = bus.load(address, 4).ok_or(Trap::Load { pc, address })?;
        self.reservation = Some((address, value));
        Ok(value)
    }

    /// As in QEMU, a reservation holds for as long as the word has the value that was read.
    fn store_conditional(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        address: u32,
        value: u32,
    ) -> Result<u32, Trap> {
        let trap = Trap::Store { pc, address };
        let holds = match self.reservation {
            Some((reserved, read)) if reserved == address => {
                bus.load(address, 4).ok_or(trap)? == read
            }
            _ => false,
        };
        if holds {
            bus.store(address, 4, value).ok_or(trap)?;
        }
        self.reservation = None;
        Ok(u32::from(!holds))
    }

    fn access_control_register(&mut self, instruction: Instruction) -> Option<u32> {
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

fn check_alignment(pc: u32, address: u32) -> Result<(), Trap> {
    if address.is_multiple_of(4) { Ok(()) } else { Err(Trap::Misaligned { pc, address }) }
}

fn update(
    pc: u32,
    bus: &mut impl Bus,
    address: u32,
    change: impl FnOnce(u32) -> u32,
) -> Result<u32, Trap> {
    check_alignment(pc, address)?;
    let trap = Trap::Store { pc, address };
    let old = bus.load(address, 4).ok_or(trap)?;
    bus.store(address, 4, change(old)).ok_or(trap)?;
    Ok(old)
}
