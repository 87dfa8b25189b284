use crate::Trap;
use crate::bits::truncate;
use crate::csr::ControlRegisters;
use memloom_riscv::{Instruction, Isa, Register, Xlen};

/// The return address that [`Hart::call`] gives a function. Nothing may be mapped there.
pub const RETURN_SENTINEL: u32 = 0xffff_fff0;

/// What a hart is connected to. `None` means that the access is refused.
pub trait Bus {
    /// The instruction at `address`, and its length.
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)>;
    /// Reads 1, 2, 4 or 8 bytes, zero-extended. The address need not be aligned.
    fn load(&mut self, address: u32, bytes: u8) -> Option<u64>;
    /// Writes the low 1, 2, 4 or 8 bytes of `value`.
    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()>;
}

/// The state of one core.
#[derive(Clone, Debug)]
pub struct Hart {
    pub pc: u32,
    isa: Isa,
    /// On RV32 the upper halves are zero.
    pub(crate) registers: [u64; 32],
    float_registers: [u64; 32],
    pub(crate) control: ControlRegisters,
    /// The address and the value of the last `lr`.
    pub(crate) reservation: Option<(u32, u64)>,
}

impl Hart {
    /// A core with zeros in its registers, interrupts masked, and floating point switched on.
    pub fn new(isa: Isa) -> Self {
        Self {
            pc: 0,
            isa,
            registers: [0; 32],
            float_registers: [0; 32],
            control: ControlRegisters::new(isa),
            reservation: None,
        }
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> u64 {
        self.registers[register.index()]
    }

    /// On RV32, the upper half of `value` is dropped.
    #[inline(always)]
    pub fn set(&mut self, register: Register, value: u64) {
        self.registers[register.index()] = truncate(value, self.isa.xlen.bytes());
        self.registers[0] = 0;
    }

    /// All 64 bits, of which a single-precision number has the upper 32 set.
    #[inline(always)]
    pub fn get_float(&self, register: Register) -> u64 {
        self.float_registers[register.index()]
    }

    #[inline(always)]
    pub fn set_float(&mut self, register: Register, bits: u64) {
        self.float_registers[register.index()] = bits;
    }

    /// The MIE bit of `mstatus`.
    pub fn interrupts_enabled(&self) -> bool {
        self.control.interrupts_enabled()
    }

    pub fn set_interrupts_enabled(&mut self, enabled: bool) {
        self.control.set_interrupts_enabled(enabled);
    }

    /// The value of `mstatus`.
    pub fn status(&self) -> u64 {
        self.control.status()
    }

    /// A bit for each integer register in which two harts differ. `None` if they differ in more,
    /// other than in their clocks.
    pub fn differences(&self, other: &Self) -> Option<u32> {
        let is_alike = self.pc == other.pc
            && self.float_registers == other.float_registers
            && self.reservation == other.reservation
            && self.control.without_clocks() == other.control.without_clocks();
        let differs = |index: usize| u32::from(self.registers[index] != other.registers[index]);
        is_alike.then(|| (0..32).fold(0, |set, index| set | differs(index) << index))
    }

    /// Executes the instruction at `pc` and returns it. After an error nothing has changed,
    /// except what a push had stored by then.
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
        arguments: &[u64],
        limit: u64,
    ) -> Result<[u64; 2], Trap> {
        let (count, room) = (arguments.len(), if self.isa.is_embedded { 6 } else { 8 });
        if count > room {
            return Err(Trap::Arguments { count, room });
        }
        for (register, &value) in Register::all().skip(Register::A0.index()).zip(arguments) {
            self.set(register, value);
        }
        self.set(Register::RA, RETURN_SENTINEL.into());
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
    pub fn execute(
        &mut self,
        bus: &mut impl Bus,
        instruction: Instruction,
        length: u32,
    ) -> Result<(), Trap> {
        self.pc = match self.isa.xlen {
            Xlen::Rv32 => self.execute_at::<4>(self.pc, bus, instruction, length)?,
            Xlen::Rv64 => self.execute_at::<8>(self.pc, bus, instruction, length)?,
        };
        self.control.retired = self.control.retired.wrapping_add(1);
        Ok(())
    }
}
