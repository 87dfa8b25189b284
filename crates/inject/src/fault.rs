//! What can go wrong, and what can come of it.

use memloom_riscv::Register;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

/// The bits of an address that a misdirected access can get wrong. They keep it aligned.
pub(crate) const ADDRESS_BITS: Range<u8> = 3..11;
const DEFAULT_BURST: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Model {
    Flip,
    /// So many neighbouring bits of one word.
    Burst(u8),
    Stuck,
    Misdirect,
    Register,
    Skip,
}

/// Where a fault lies. Each is counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Protected,
    Plain,
    Processor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NoEffect,
    Repaired,
    Detected,
    Crash,
    Hang,
    Silent,
}

/// Its text is its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Fault {
    pub model: Model,
    /// The number of instructions between reset and the fault.
    pub time: u64,
    /// A physical address, or a register's number.
    pub place: u32,
    /// Of the byte, word, address or register. A bit that is stuck at one has 8 added.
    pub bit: u8,
}

impl Model {
    pub const ALL: [Self; 6] = [
        Self::Flip,
        Self::Burst(DEFAULT_BURST),
        Self::Stuck,
        Self::Misdirect,
        Self::Register,
        Self::Skip,
    ];

    /// The values of [`Fault::bit`].
    pub(crate) fn bits(self, word_bytes: u8) -> Range<u8> {
        match self {
            Self::Flip => 0..8,
            Self::Burst(length) => 0..8 * word_bytes - length + 1,
            Self::Stuck => 0..16,
            Self::Misdirect => ADDRESS_BITS,
            Self::Register => 0..8 * word_bytes,
            Self::Skip => 0..1,
        }
    }
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Protected, Self::Plain, Self::Processor];

    pub fn name(self) -> &'static str {
        ["protected", "plain", "processor"][self as usize]
    }
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::NoEffect, Self::Repaired, Self::Detected, Self::Crash, Self::Hang, Self::Silent];

    pub fn name(self) -> &'static str {
        ["no effect", "repaired", "detected", "crash", "hang", "silent"][self as usize]
    }

    /// Whether the program gave its right result.
    pub fn is_harmless(self) -> bool {
        self <= Self::Repaired
    }

    pub fn is_failure(self) -> bool {
        self >= Self::Crash
    }
}

impl Fault {
    /// The bits that it inverts in memory, from [`Self::place`] on.
    pub(crate) fn inverted(self) -> Option<u64> {
        match self.model {
            Model::Flip => Some(1 << self.bit),
            Model::Burst(length) => Some(((1 << length) - 1) << self.bit),
            _ => None,
        }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flip => out.write_str("flip"),
            Self::Burst(length) => write!(out, "burst{length}"),
            Self::Stuck => out.write_str("stuck"),
            Self::Misdirect => out.write_str("misdirect"),
            Self::Register => out.write_str("register"),
            Self::Skip => out.write_str("skip"),
        }
    }
}

impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut models = Self::ALL.into_iter().chain((2..=32).map(Self::Burst));
        let named = models.find(|model| model.to_string() == text);
        named.or((text == "burst").then_some(Self::Burst(DEFAULT_BURST))).ok_or_else(|| {
            "expected flip, burst, burst2 to burst32, stuck, misdirect, register or skip".to_owned()
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, time, place, bit } = *self;
        match model {
            Model::Skip => write!(out, "skip:{time}"),
            Model::Register => write!(out, "register:{time}:{}:{bit}", Register::from_field(place)),
            Model::Stuck => write!(out, "stuck:{time}:{place:#010x}:{}={}", bit % 8, bit / 8),
            _ => write!(out, "{model}:{time}:{place:#010x}:{bit}"),
        }
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = |text: &str| u32::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let parse = || {
            let fields: Vec<&str> = text.split(':').collect();
            let (model, time) = (fields[0].parse().ok()?, fields.get(1)?.parse().ok()?);
            let (place, bit) = match (model, &fields[2..]) {
                (Model::Skip, []) => (0, 0),
                (Model::Register, [name, bit]) => {
                    let register = Register::all().skip(1).find(|it| it.name(false) == *name)?;
                    (register.number().into(), bit.parse().ok()?)
                }
                (Model::Stuck, [place, bit]) => {
                    let is_meant = |code: &u8| format!("{}={}", code % 8, code / 8) == *bit;
                    (address(place)?, (0..16).find(is_meant)?)
                }
                (_, [place, bit]) if model != Model::Skip => (address(place)?, bit.parse().ok()?),
                _ => return None,
            };
            Some(Self { model, time, place, bit })
        };
        parse().ok_or_else(|| "expected a fault's id, such as flip:1200:0x80004010:3".to_owned())
    }
}

macro_rules! stored_as_text {
    ($($type:ty),*) => {$(
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
stored_as_text!(Model, Fault);
