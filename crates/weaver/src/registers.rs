use serde::{Deserialize, Serialize};
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A register, by the target's number for it. Those from [`Register::COUNT`] on are not integer
/// registers: they are only ever what an access loads or stores, and no set contains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register(u8);

impl Register {
    pub const COUNT: usize = 32;

    pub const fn new(number: u8) -> Option<Self> {
        if (number as usize) < 2 * Self::COUNT { Some(Self(number)) } else { None }
    }

    pub const fn number(self) -> u8 {
        self.0
    }

    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegisterSet(pub u32);

impl RegisterSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u32::MAX);

    pub fn contains(self, register: Register) -> bool {
        !(self & register.into()).is_empty()
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(mut self) -> impl Iterator<Item = Register> {
        std::iter::from_fn(move || {
            let lowest = Register(std::num::NonZero::new(self.0)?.trailing_zeros() as u8);
            self = self - lowest;
            Some(lowest)
        })
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        Self(1u32.checked_shl(register.0.into()).unwrap_or(0))
    }
}

impl From<Option<Register>> for RegisterSet {
    fn from(register: Option<Register>) -> Self {
        register.map_or(Self::NONE, Self::from)
    }
}

impl<R: Into<RegisterSet>> FromIterator<R> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = R>>(registers: I) -> Self {
        registers.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}

impl<R: Into<RegisterSet>> BitOr<R> for RegisterSet {
    type Output = Self;

    fn bitor(self, other: R) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<R: Into<RegisterSet>> BitOrAssign<R> for RegisterSet {
    fn bitor_assign(&mut self, other: R) {
        *self = *self | other;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<R: Into<RegisterSet>> Sub<R> for RegisterSet {
    type Output = Self;

    fn sub(self, other: R) -> Self {
        Self(self.0 & !other.into().0)
    }
}
