use crate::Register;
use serde::{Deserialize, Serialize};

/// The width of the integer registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Xlen {
    Rv32,
    Rv64,
}

impl Xlen {
    #[inline]
    pub const fn bytes(self) -> u8 {
        match self {
            Self::Rv32 => 4,
            Self::Rv64 => 8,
        }
    }
}

/// What must be known about a core to tell what its instructions mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Isa {
    pub xlen: Xlen,
    /// The base is E, which has 16 integer registers.
    pub is_embedded: bool,
    /// Zcmp has the encodings that would otherwise be Zcd's.
    pub has_zcmp: bool,
}

impl Isa {
    /// `arch` is the value of `Tag_RISCV_arch`, such as `rv32i2p1_m2p0_zca1p0`.
    pub fn of(xlen: Xlen, arch: Option<&str>) -> Self {
        let arch = arch.unwrap_or_default();
        let is_embedded = arch.get(4..5) == Some("e");
        // Zcmt takes encodings from Zcd too, and its jumps must not pass for `c.fsdsp`.
        let has_zcmp = named_extensions(arch).any(|name| matches!(name, "zcmp" | "zcmt" | "zce"));
        Self { xlen, is_embedded, has_zcmp }
    }

    /// Whether the core has this integer register.
    pub const fn has(self, register: Register) -> bool {
        !self.is_embedded || register.number() < 16
    }
}

/// What follows the base in an architecture string, without version numbers.
pub fn named_extensions(arch: &str) -> impl Iterator<Item = &str> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    arch.split('_').skip(1).map(move |extension| {
        let without_minor = extension.trim_end_matches(is_digit);
        let with_major = without_minor.strip_suffix('p').filter(|rest| rest.ends_with(is_digit));
        with_major.unwrap_or(without_minor).trim_end_matches(is_digit)
    })
}
