use serde::{Deserialize, Serialize};

/// Where the two cells of a word lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// At the address itself, and a distance D further.
    #[default]
    Split,
    /// Side by side at twice the address, modulo 2^32.
    Interleaved,
}

impl Layout {
    pub const ALL: [Self; 2] = [Self::Split, Self::Interleaved];

    pub fn name(self) -> &'static str {
        match self {
            Self::Split => "split",
            Self::Interleaved => "interleaved",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|layout| layout.name() == name)
    }

    /// The physical addresses of the cells of the word at an aligned address.
    pub fn cells(self, address: u32, word_bytes: u8, distance: u32) -> [u32; 2] {
        match self {
            Self::Split => [address, address.wrapping_add(distance)],
            Self::Interleaved => [address << 1, (address << 1) + u32::from(word_bytes)],
        }
    }
}
