//! Runs a few hundred instructions on terms, and gathers the conditions for taking that path.
//!
//! Whatever it cannot express makes it give up with `None`. Two addresses of a path must alias in
//! every machine exactly if they do now. So one in a cell is held at its present distance from the
//! faulty load's, and any other at its present value.

use super::terms::{Id, Term, Terms, Value};
use crate::{Golden, Table};
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_sim::{Hart, RAM_START, truncate};

const MSTATUS: i32 = 0x300;

/// What the paths of one shortcut share.
pub(super) struct Common<'a, const WORD: u8> {
    pub golden: &'a Golden<'a>,
    pub terms: Terms<'a, WORD>,
    /// By halfword.
    pub decoded: &'a mut Table<Option<(Instruction, u32)>>,
    /// The address of the faulty load.
    pub anchor: Value,
    /// The addresses that must be in cells, with the lengths of their accesses.
    pub cells: Vec<(Id, u8)>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub address: u32,
    pub bytes: u8,
    /// Its address in any machine.
    general: Value,
}

#[derive(Clone)]
pub(super) struct Path {
    pub pc: u32,
    pub registers: [Value; 32],
    /// For its `mstatus`, which is a condition of the whole shortcut.
    pub hart: Hart,
    pub stores: Vec<(Place, Value)>,
    pub steps: u64,
}

impl<const WORD: u8> Common<'_, WORD> {
    #[inline(always)]
    pub fn fetch(&mut self, pc: u32) -> Option<(Instruction, u32)> {
        let known = self.decoded.at(pc.checked_sub(RAM_START)? / 2);
        if known.is_none() {
            *known = self.golden.program.instruction(pc);
        }
        *known
    }

    pub fn place(&mut self, address: Value, bytes: u8) -> Option<Place> {
        let terms = &mut self.terms;
        let concrete = u32::try_from(terms.concrete(address)).ok()?;
        let last = concrete.checked_add(u32::from(bytes) - 1)?;
        let is_cell = self.golden.program.is_protected(concrete);
        terms.machine.ram.load(concrete, bytes)?;
        if is_cell != self.golden.program.is_protected(last) {
            return None;
        }
        if !is_cell {
            let general = Value::constant(terms.pin(address)?);
            return Some(Place { address: concrete, bytes, general });
        }
        let distance = match address == self.anchor {
            true => Value::constant(0),
            false => terms.compute(Op::Sub, address, self.anchor, 0)?,
        };
        let distance = Value::constant(terms.pin(distance)?);
        let general = terms.compute(Op::Add, self.anchor, distance, 0)?;
        let cell = (terms.term(general)?, bytes);
        if !self.cells.contains(&cell) {
            self.cells.push(cell);
        }
        Some(Place { address: concrete, bytes, general })
    }
}

impl Path {
    pub fn new<const WORD: u8>(terms: &mut Terms<WORD>) -> Option<Self> {
        let mut registers = [Value::constant(0); 32];
        for register in Register::all().skip(1) {
            registers[register.index()] = Value::of(terms.add(Term::Register(register), u64::MAX)?);
        }
        let hart = terms.machine.hart().clone();
        Some(Self { pc: hart.pc, registers, hart, stores: Vec::new(), steps: 0 })
    }

    pub fn load<const WORD: u8>(&self, common: &mut Common<WORD>, place: Place) -> Option<Value> {
        let (terms, Place { address, bytes, general }) = (&mut common.terms, place);
        let overlaps = |(other, _): &&(Place, Value)| {
            other.address < address + u32::from(bytes)
                && address < other.address + u32::from(other.bytes)
        };
        match self.stores.iter().rfind(overlaps) {
            Some(&(other, value)) if other.address == address && other.bytes >= bytes => {
                terms.low_bytes(value, bytes)
            }
            Some(_) => None,
            // The runtime reads the instruction that it is to perform.
            None if common.golden.program.is_code(address)
                && common.golden.program.is_code(address + u32::from(bytes) - 1) =>
            {
                terms.machine.ram.load(address, bytes).map(Value::constant)
            }
            None => {
                let load = Term::Load { address: terms.term(general)?, bytes };
                terms.add(load, truncate(u64::MAX, bytes)).map(Value::of)
            }
        }
    }

    pub fn step<const WORD: u8>(&mut self, common: &mut Common<WORD>) -> Option<()> {
        let (instruction, length) = common.fetch(self.pc)?;
        let Instruction { op, rd, rs1, rs2, imm } = instruction;
        let (left, right) = (self.registers[rs1.index()], self.registers[rs2.index()]);
        let (zero, relative) = (Value::constant(0), self.pc.wrapping_add_signed(imm));
        let mut next = self.pc + length;
        let result = match (op.format(), op.memory()) {
            (_, Some(Memory::Load { bytes, signed })) => {
                let address = common.terms.compute(Op::Addi, left, zero, imm)?;
                let place = common.place(address, bytes)?;
                let value = self.load(common, place)?;
                match bytes {
                    _ if !signed || bytes == WORD => value,
                    1 => common.terms.compute(Op::SextB, value, zero, 0)?,
                    2 => common.terms.compute(Op::SextH, value, zero, 0)?,
                    _ => common.terms.compute(Op::Sraiw, value, zero, 0)?,
                }
            }
            (_, Some(Memory::Store { bytes })) => {
                let address = common.terms.compute(Op::Addi, left, zero, imm)?;
                let place = common.place(address, bytes)?;
                if common.golden.program.is_code(place.address) {
                    return None;
                }
                self.stores.push((place, right));
                zero
            }
            (Format::Branch, _) => {
                next = if common.terms.branch(op, left, right)? { relative } else { next };
                zero
            }
            (Format::Jump, _) => Value::constant(std::mem::replace(&mut next, relative).into()),
            _ if op == Op::Jalr => {
                let target = common.terms.compute(Op::Addi, left, zero, imm)?;
                let target = u32::try_from(common.terms.pin(target)?).ok()? & !1;
                Value::constant(std::mem::replace(&mut next, target).into())
            }
            _ if op == Op::Auipc => {
                Value::constant(truncate((imm as u64).wrapping_add(self.pc.into()), WORD))
            }
            (format @ (Format::Csr | Format::CsrImmediate), _) if imm == MSTATUS => {
                if format == Format::Csr {
                    self.hart.set(rs1, common.terms.pin(left)?);
                }
                let no_memory = &mut memloom_sim::Memory::new(0, 0, self.hart.isa());
                self.hart.execute(no_memory, instruction, length).ok()?;
                Value::constant(self.hart.get(rd))
            }
            (Format::Fence, _) => zero,
            _ => common.terms.compute(op, left, right, imm)?,
        };
        if rd != Register::ZERO {
            self.registers[rd.index()] = result;
        }
        (self.pc, self.steps) = (next, self.steps + 1);
        Some(())
    }
}
