use crate::Error;
use serde::{Deserialize, Serialize};

pub const SITES_SECTION: &str = ".memloom.sites";
const VERSION: u8 = 1;

/// Who made an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Program,
    Spill,
    /// A register saved in a prologue or restored in an epilogue.
    Frame,
    StackArgument,
    Varargs,
    JumpTable,
    ConstantPool,
    Outlined,
    InlineAssembly,
    /// An assembly file, or an object from another compiler.
    Object,
    /// The C library, its start-up file, or libgcc.
    Library,
}

impl Origin {
    /// In the order of their stored numbers.
    pub const ALL: [(Self, &str); 11] = [
        (Self::Program, "program"),
        (Self::Spill, "spill"),
        (Self::Frame, "frame"),
        (Self::StackArgument, "stack-argument"),
        (Self::Varargs, "varargs"),
        (Self::JumpTable, "jump-table"),
        (Self::ConstantPool, "constant-pool"),
        (Self::Outlined, "outlined"),
        (Self::InlineAssembly, "inline-assembly"),
        (Self::Object, "object"),
        (Self::Library, "library"),
    ];

    pub fn numbered(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).map(|(origin, _)| *origin)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// What a record says about its range of code. The audit believes none of it unchecked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The range, with the out-of-line code that it branches to, does to encoded memory what
    /// `instruction` does to plain memory. The instruction is uncompressed and its offset is zero,
    /// since the linker may decide the real one. An optional range check is there only for plain
    /// objects whose addresses escape, so a link that finds none may delete it.
    Encoded { instruction: u32, range_checked: bool, indivisible: bool, optional_check: bool },
    /// The range is one raw access to the plain object or device at this address.
    Plain { address: u32 },
    /// Control may reach the start from places that the code does not show.
    Entry,
    /// The compiler wove this function, but for the inline assembly in it.
    Woven,
    /// The range is inline assembly, after which these registers (a bit each) are dead.
    InlineAssembly { dead: u32 },
    /// The range could not be rewritten, so a program that contains it must not link.
    Refused { reason: String },
    /// The range is an access that is left for the link to weave, and these registers are dead at
    /// its start. `flags` are a [`Source`](crate::Source)'s and those of [`Claim`]. An empty range has
    /// only the registers.
    Noted { dead: u32, flags: u8 },
    /// The compiler left this function for the link to weave, with no distance in it folded.
    Compiled { is_unhooked: bool },
    /// A probe borrows or gives back registers here, with accesses that a codec must leave raw.
    Borrowing,
}

impl Claim {
    /// Flags of a noted access: it reaches only protected memory, or at least no device.
    pub const PROTECTED: u8 = 0x80;
    pub const NO_DEVICE: u8 = 0x40;
    /// An interrupt may come between its cells.
    pub const DIVISIBLE: u8 = 0x20;
}

/// One entry of [`SITES_SECTION`]: four bytes (version, kind, origin, flags), three little-endian
/// words (start, end, detail), and for a refusal `detail` bytes of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub start: u32,
    pub end: u32,
    pub origin: Origin,
    pub claim: Claim,
}

impl Record {
    /// Where an entry's words lie, for relocations.
    pub const START_OFFSET: u32 = 4;
    pub const END_OFFSET: u32 = 8;
    pub const DETAIL_OFFSET: u32 = 12;

    pub fn to_bytes(&self) -> Vec<u8> {
        let (kind, flags, detail, text) = match &self.claim {
            Claim::Encoded { instruction, range_checked, indivisible, optional_check } => {
                let flags =
                    [range_checked, indivisible, optional_check].map(|flag| u8::from(*flag));
                (0, flags[0] | flags[1] << 1 | flags[2] << 2, *instruction, "")
            }
            Claim::Plain { address } => (1, 0, *address, ""),
            Claim::Entry => (2, 0, 0, ""),
            Claim::Woven => (3, 0, 0, ""),
            Claim::InlineAssembly { dead } => (4, 0, *dead, ""),
            Claim::Refused { reason } => (5, 0, reason.len() as u32, reason.as_str()),
            Claim::Noted { dead, flags } => (6, *flags, *dead, ""),
            Claim::Compiled { is_unhooked } => (7, u8::from(*is_unhooked), 0, ""),
            Claim::Borrowing => (8, 0, 0, ""),
        };
        let mut bytes = vec![VERSION, kind, self.origin as u8, flags];
        bytes.extend([self.start, self.end, detail].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(text.bytes());
        bytes
    }

    /// Every entry, with its offset in the section. In a linked program, those for code that the
    /// linker dropped have a start and an end of zero.
    pub fn parse_all(section: &[u8]) -> Result<Vec<(u32, Self)>, Error> {
        let damaged = || Error::Damaged(SITES_SECTION);
        let (mut records, mut rest) = (Vec::with_capacity(section.len() / 16), section);
        while let Some(&version) = rest.first() {
            if version != VERSION {
                return Err(Error::Version(SITES_SECTION, version.into()));
            }
            let offset = (section.len() - rest.len()) as u32;
            let head = rest.split_off(..16).ok_or_else(damaged)?;
            let word = |at: u32| u32::from_le_bytes(head.as_chunks().0[at as usize / 4]);
            let (flags, detail) = (head[3], word(Self::DETAIL_OFFSET));
            let claim = match head[1] {
                0 => Claim::Encoded {
                    instruction: detail,
                    range_checked: flags & 1 != 0,
                    indivisible: flags & 2 != 0,
                    optional_check: flags & 4 != 0,
                },
                1 => Claim::Plain { address: detail },
                2 => Claim::Entry,
                3 => Claim::Woven,
                4 => Claim::InlineAssembly { dead: detail },
                5 => {
                    let text = rest.split_off(..detail as usize).ok_or_else(damaged)?;
                    Claim::Refused { reason: String::from_utf8_lossy(text).into_owned() }
                }
                6 => Claim::Noted { dead: detail, flags },
                7 => Claim::Compiled { is_unhooked: flags & 1 != 0 },
                8 => Claim::Borrowing,
                _ => return Err(damaged()),
            };
            let origin = Origin::numbered(head[2]).ok_or_else(damaged)?;
            let (start, end) = (word(Self::START_OFFSET), word(Self::END_OFFSET));
            records.push((offset, Self { start, end, origin, claim }));
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_bytes_keep_their_meaning() {
        let bytes = [1, 0, 9, 3, 4, 0, 0, 0x80, 20, 0, 0, 0x80, 0x03, 0x25, 0x05, 0];
        let claim = Claim::Encoded {
            instruction: 0x52503,
            range_checked: true,
            indivisible: true,
            optional_check: false,
        };
        let record = Record { start: 0x8000_0004, end: 0x8000_0014, origin: Origin::Object, claim };
        assert_eq!(record.to_bytes(), bytes);
        assert_eq!(Record::parse_all(&bytes), Ok(vec![(0, record)]));
    }

    #[test]
    fn every_origin_and_a_refusal_survive() {
        for (origin, _) in Origin::ALL {
            let claim = Claim::Refused { reason: "déjà".to_owned() };
            let record = Record { start: 1, end: 2, origin, claim };
            let bytes = record.to_bytes().repeat(2);
            assert_eq!(Record::parse_all(&bytes), Ok(vec![(0, record.clone()), (22, record)]));
            assert_eq!(Record::parse_all(&bytes[..43]), Err(Error::Damaged(SITES_SECTION)));
        }
    }

    #[test]
    fn a_later_version_is_named() {
        assert_eq!(Record::parse_all(&[2; 16]), Err(Error::Version(SITES_SECTION, 2)));
    }
}
