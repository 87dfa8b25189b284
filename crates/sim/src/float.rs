//! The F and D extensions.

use crate::bits::{sign_extend, truncate};
use crate::execute::{load, store};
use crate::rounding::{INEXACT, Precision, Rounding};
use crate::{Bus, Hart, Trap};
use memloom_riscv::{Instruction, Op, Register};
use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Category, Float};

/// The ones that fill a register above a narrower number.
fn padding<Number: Float>() -> u64 {
    (u128::MAX << Number::BITS) as u64
}

fn register_bits<Number: Float>(number: Number) -> u64 {
    number.to_bits() as u64 | padding::<Number>()
}

impl Hart {
    pub(crate) fn execute_float(
        &mut self,
        pc: u32,
        bus: &mut impl Bus,
        instruction: Instruction,
    ) -> Result<(), Trap> {
        if !self.control.float_is_on() {
            return Err(Trap::Illegal { pc });
        }
        let Instruction { op, rd, rs1, rs2, imm } = instruction;
        let address = truncate(self.get(rs1).wrapping_add(imm as u64), self.isa().xlen.bytes());
        let result = match op {
            Op::Fsw => return store(pc, bus, address, 4, self.get_float(rs2)),
            Op::Fsd => return store(pc, bus, address, 8, self.get_float(rs2)),
            Op::Flw => Some(load(pc, bus, address, 4)? | padding::<Single>()),
            Op::Fld => Some(load(pc, bus, address, 8)?),
            Op::FmvWX => Some(self.get(rs1) | padding::<Single>()),
            Op::FmvDX => Some(self.get(rs1)),
            Op::FmvXW => Some(sign_extend(self.get_float(rs1), 4) as u64),
            Op::FmvXD => Some(self.get_float(rs1)),
            _ if let Some(bits) = self.compute_natively(instruction) => Some(bits),
            _ if op.is_double_precision() => self.compute::<Double, Single>(instruction),
            _ => self.compute::<Single, Double>(instruction),
        };
        let result = result.ok_or(Trap::Illegal { pc })?;
        if op.float_operands()[0] {
            self.set_float(rd, result);
            self.control.note_float_change();
        } else {
            self.set(rd, result);
        }
        Ok(())
    }

    /// The usual case, which the host's own arithmetic gets right: rounding to nearest, a result
    /// well within range, and an inexact flag that is raised already.
    fn compute_natively(&self, instruction: Instruction) -> Option<u64> {
        let Instruction { op, rs1, rs2, .. } = instruction;
        let modes = (instruction.rounding_mode(), self.control.rounding_mode);
        if !matches!(modes, (0, _) | (7, 0)) || self.control.float_flags & INEXACT == 0 {
            return None;
        }
        let is_double = op.is_double_precision();
        let number = |register: Register| match self.get_float(register) {
            bits if is_double => f64::from_bits(bits),
            bits if bits >> 32 == 0xffff_ffff => f32::from_bits(bits as u32).into(),
            _ => f64::NAN,
        };
        let (left, right, addend) = (number(rs1), number(rs2), number(instruction.rs3()));
        let fuse = |left: f64, addend: f64| match is_double {
            true => left.mul_add(right, addend),
            false => (left as f32).mul_add(right as f32, addend as f32).into(),
        };
        // A double has so many bits that rounding twice does not harm the first five.
        let result = match op {
            Op::FaddS | Op::FaddD => left + right,
            Op::FsubS | Op::FsubD => left - right,
            Op::FmulS | Op::FmulD => left * right,
            Op::FdivS | Op::FdivD => left / right,
            Op::FsqrtS | Op::FsqrtD => left.sqrt(),
            Op::FmaddS | Op::FmaddD => fuse(left, addend),
            Op::FmsubS | Op::FmsubD => fuse(left, -addend),
            Op::FnmsubS | Op::FnmsubD => fuse(-left, addend),
            Op::FnmaddS | Op::FnmaddD => fuse(-left, -addend),
            _ => return None,
        };
        match is_double {
            true => (result / 2.0).is_normal().then(|| result.to_bits()),
            false => (result as f32 / 2.0)
                .is_normal()
                .then(|| u64::from((result as f32).to_bits()) | padding::<Single>()),
        }
    }

    /// A number that lacks its padding reads as a NaN.
    fn operand<Number: Float>(&self, register: Register) -> Number {
        let bits = self.get_float(register);
        let is_padded = bits & padding::<Number>() == padding::<Number>();
        if is_padded { Number::from_bits((bits ^ padding::<Number>()).into()) } else { Number::NAN }
    }

    /// The bits for `rd`, unless the rounding mode is reserved.
    fn compute<Number: Precision, Other: Precision>(
        &mut self,
        instruction: Instruction,
    ) -> Option<u64> {
        let mut rounding = Rounding::new(match instruction.rounding_mode() {
            7 => self.control.rounding_mode,
            mode => mode,
        })?;
        let unit = &mut rounding;
        let Instruction { op, rs1, rs2, .. } = instruction;
        let [left, right] = [rs1, rs2].map(|register| self.operand::<Number>(register));
        let integer = self.get(rs1);
        let from_integer = |unit: &mut Rounding, value: i128| {
            register_bits(unit.narrow::<Number>(Quad::from_i128(value).value))
        };
        let to_integer = |unit: &mut Rounding, least: i64, most: u64| {
            let wide = unit.widen(left);
            unit.integer(wide, least.into(), most.into())
        };
        let result = match op {
            Op::FsgnjS | Op::FsgnjD => register_bits(left.copy_sign(right)),
            Op::FsgnjnS | Op::FsgnjnD => register_bits(left.copy_sign(-right)),
            Op::FsgnjxS | Op::FsgnjxD => {
                register_bits(if right.is_negative() { -left } else { left })
            }
            Op::FclassS | Op::FclassD => 1 << class(left),
            Op::FcvtWS | Op::FcvtWD => to_integer(unit, i32::MIN.into(), i32::MAX as u64) as u64,
            Op::FcvtWuS | Op::FcvtWuD => to_integer(unit, 0, u32::MAX.into()) as i32 as u64,
            Op::FcvtLS | Op::FcvtLD => to_integer(unit, i64::MIN, i64::MAX as u64) as u64,
            Op::FcvtLuS | Op::FcvtLuD => to_integer(unit, 0, u64::MAX) as u64,
            Op::FcvtSW | Op::FcvtDW => from_integer(unit, (integer as i32).into()),
            Op::FcvtSWu | Op::FcvtDWu => from_integer(unit, (integer as u32).into()),
            Op::FcvtSL | Op::FcvtDL => from_integer(unit, (integer as i64).into()),
            Op::FcvtSLu | Op::FcvtDLu => from_integer(unit, integer.into()),
            Op::FcvtSD | Op::FcvtDS => {
                let wide = unit.widen(self.operand::<Other>(rs1));
                register_bits(unit.narrow::<Number>(wide))
            }
            Op::FsqrtS | Op::FsqrtD => {
                let wide = unit.widen(left);
                register_bits(unit.square_root::<Number>(wide))
            }
            _ => combine(op, unit, left, right, self.operand(instruction.rs3()))?,
        };
        if rounding.flags != 0 {
            self.control.float_flags |= rounding.flags;
            self.control.note_float_change();
        }
        Some(result)
    }
}

/// The operations that take the values of two or three numbers.
fn combine<Number: Precision>(
    op: Op,
    unit: &mut Rounding,
    left: Number,
    right: Number,
    addend: Number,
) -> Option<u64> {
    let (left, right) = (unit.widen(left), unit.widen(right));
    let mut fuse = |left: Quad, addend: Number| {
        let addend = unit.widen(addend);
        unit.fuse(left, right, addend)
    };
    // Of two zeros, the negative one is the smaller.
    let left_is_less = left < right || left == right && left.is_negative();
    let choose = |is_left: bool| if is_left || right.is_nan() { left } else { right };
    let number: Number = match op {
        Op::FmaddS | Op::FmaddD => fuse(left, addend),
        Op::FmsubS | Op::FmsubD => fuse(left, -addend),
        Op::FnmsubS | Op::FnmsubD => fuse(-left, addend),
        Op::FnmaddS | Op::FnmaddD => fuse(-left, -addend),
        Op::FaddS | Op::FaddD => unit.compute(|mode| left.add_r(right, mode)),
        Op::FsubS | Op::FsubD => unit.compute(|mode| left.sub_r(right, mode)),
        Op::FmulS | Op::FmulD => unit.compute(|mode| left.mul_r(right, mode)),
        Op::FdivS | Op::FdivD => unit.compute(|mode| left.div_r(right, mode)),
        Op::FminS | Op::FminD => unit.narrow(choose(left_is_less)),
        Op::FmaxS | Op::FmaxD => unit.narrow(choose(!left_is_less && !left.is_nan())),
        Op::FeqS | Op::FeqD => return Some((left == right).into()),
        Op::FltS | Op::FltD | Op::FleS | Op::FleD => {
            unit.invalid_if(left.is_nan() || right.is_nan());
            let allows_equal = matches!(op, Op::FleS | Op::FleD);
            return Some((left < right || allows_equal && left == right).into());
        }
        _ => return None,
    };
    Some(register_bits(number))
}

/// The bit that `fclass` sets. The first eight run from negative to positive infinity.
fn class(number: impl Float) -> u32 {
    let magnitude = match number.category() {
        Category::NaN => return if number.is_signaling() { 8 } else { 9 },
        Category::Zero => 0,
        Category::Normal if number.is_denormal() => 1,
        Category::Normal => 2,
        Category::Infinity => 3,
    };
    if number.is_negative() { 3 - magnitude } else { 4 + magnitude }
}
