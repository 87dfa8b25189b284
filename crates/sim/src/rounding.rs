//! Floating-point arithmetic that rounds and raises flags as RISC-V does.
//!
//! Every operation is done in quadruple precision, where nothing overflows or underflows, and
//! rounded to odd, which a second rounding to a narrower format cannot tell from the exact result.
//! That second rounding decides the flags, because APFloat has its own view of when a result is
//! tiny or too large.

use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

pub(crate) const INEXACT: u8 = 1;
const UNDERFLOW: u8 = 2;
const OVERFLOW: u8 = 4;
const DIVIDED_BY_ZERO: u8 = 8;
const INVALID: u8 = 16;

pub(crate) trait Precision: Float + FloatConvert<Quad> {
    fn from_wide(wide: Quad, mode: Round) -> StatusAnd<Self>;
}

impl Precision for Single {
    fn from_wide(wide: Quad, mode: Round) -> StatusAnd<Self> {
        wide.convert_r(mode, &mut false)
    }
}

impl Precision for Double {
    fn from_wide(wide: Quad, mode: Round) -> StatusAnd<Self> {
        wide.convert_r(mode, &mut false)
    }
}

/// One instruction's rounding mode, and the flags that it has raised, as `fflags` holds them.
pub(crate) struct Rounding {
    mode: Round,
    pub flags: u8,
}

impl Rounding {
    /// `None` for a mode that is reserved.
    pub fn new(mode: u8) -> Option<Self> {
        let modes = [
            Round::NearestTiesToEven,
            Round::TowardZero,
            Round::TowardNegative,
            Round::TowardPositive,
            Round::NearestTiesToAway,
        ];
        Some(Self { mode: *modes.get(usize::from(mode))?, flags: 0 })
    }

    fn raise_if(&mut self, condition: bool, flags: u8) {
        self.flags |= if condition { flags } else { 0 };
    }

    pub fn invalid_if(&mut self, condition: bool) {
        self.raise_if(condition, INVALID);
    }

    /// Takes an operand. Every NaN becomes the canonical one.
    pub fn widen(&mut self, operand: impl Precision) -> Quad {
        self.invalid_if(operand.is_signaling());
        if operand.is_nan() { Quad::NAN } else { operand.convert(&mut false).value }
    }

    /// Rounds a value that is exact or was rounded to odd.
    pub fn narrow<Narrow: Precision>(&mut self, wide: Quad) -> Narrow {
        if wide.is_nan() {
            return Narrow::NAN;
        }
        let StatusAnd { status, value } = Narrow::from_wide(wide, self.mode);
        if status != Status::OK {
            // The exponent that the result would have if exponents had no bounds.
            let fraction = Narrow::from_wide(wide.scalbn(-wide.ilogb()), self.mode).value;
            let exponent = wide.ilogb() + fraction.ilogb();
            self.flags |= INEXACT;
            self.raise_if(exponent < Narrow::MIN_EXP, UNDERFLOW);
            self.raise_if(exponent > Narrow::MAX_EXP, OVERFLOW);
        }
        value
    }

    pub fn compute<Narrow: Precision>(
        &mut self,
        operation: impl Fn(Round) -> StatusAnd<Quad>,
    ) -> Narrow {
        let StatusAnd { status, value } = operation(Round::TowardZero);
        self.invalid_if(status.contains(Status::INVALID_OP));
        self.raise_if(status.contains(Status::DIV_BY_ZERO), DIVIDED_BY_ZERO);
        if value.is_zero() {
            // Its sign depends on the mode.
            return self.narrow(operation(self.mode).value);
        }
        self.narrow(Quad::from_bits(value.to_bits() | u128::from(status.contains(Status::INEXACT))))
    }

    pub fn fuse<Narrow: Precision>(&mut self, left: Quad, right: Quad, addend: Quad) -> Narrow {
        // The product is exact, and an invalid one counts even if the addend is a NaN.
        let StatusAnd { status, value: product } = left * right;
        self.invalid_if(status.contains(Status::INVALID_OP));
        self.compute(|mode| product.add_r(addend, mode))
    }

    pub fn square_root<Narrow: Precision>(&mut self, operand: Quad) -> Narrow {
        if operand < Quad::ZERO {
            self.flags |= INVALID;
            return Narrow::NAN;
        }
        if !operand.is_finite_non_zero() {
            return self.narrow(operand);
        }
        // As an integer of about 120 bits, whose root has more bits than a double needs.
        let half_scale = 60 - operand.ilogb().div_euclid(2);
        let square = operand.scalbn(2 * half_scale).to_u128(128).value;
        let root = square.isqrt();
        let odd = root | u128::from(root * root != square);
        self.narrow(Quad::from_u128(odd).value.scalbn(-half_scale))
    }

    /// The nearest bound if the value lies outside them, and the upper one for a NaN.
    pub fn integer(&mut self, operand: Quad, least: i128, most: i128) -> i128 {
        let StatusAnd { status, value } = operand.round_to_integral(self.mode);
        let fits = (Quad::from_i128(least).value..=Quad::from_i128(most).value).contains(&value);
        self.invalid_if(!fits);
        self.raise_if(fits && status.contains(Status::INEXACT), INEXACT);
        match fits {
            true => value.to_i128(128).value,
            false if value < Quad::ZERO => least,
            false => most,
        }
    }
}
