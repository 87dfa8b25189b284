use crate::Error;
use serde::{Deserialize, Serialize};

pub const STAMP_SECTION: &str = ".memloom.policy";
const VERSION: u32 = 1;
const SYMBOL_PREFIX: &str = "__memloom_stamp_";

/// Says what an object was built under. Stored as `version fingerprint layout name`, then a NUL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The same for two policies if code built under one may be linked with the other.
    pub fingerprint: String,
    /// [`Self::NOT_ENCODED`] if no policy has a codec.
    pub layout: String,
    /// The policies as the user knows them, with ` --policy=` between them.
    pub name: String,
}

impl Stamp {
    pub const NOT_ENCODED: &str = "none";

    /// The options that give it, for messages.
    pub fn options(&self) -> String {
        match self.layout.as_str() {
            Self::NOT_ENCODED => format!("--policy={}", self.name),
            layout => format!("--policy={} --layout={layout}", self.name),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        format!("{VERSION} {} {} {}\0", self.fingerprint, self.layout, self.name).into_bytes()
    }

    pub fn parse_all(section: &[u8]) -> Result<Vec<Self>, Error> {
        let damaged = || Error::Damaged(STAMP_SECTION);
        let text = str::from_utf8(section).map_err(|_| damaged())?;
        let parse = |entry: &str| {
            let mut fields = entry.splitn(4, ' ');
            let mut next = || fields.next().map(str::to_owned).ok_or_else(damaged);
            match next()?.parse().map_err(|_| damaged())? {
                VERSION => Ok(Self { fingerprint: next()?, layout: next()?, name: next()? }),
                other => Err(Error::Version(STAMP_SECTION, other)),
            }
        };
        text.split('\0').filter(|entry| !entry.is_empty()).map(parse).collect()
    }

    /// A symbol that spells the stamp. Bitcode keeps the names of its symbols as plain bytes, so
    /// [`Self::find_in_bitcode`] needs no LLVM.
    pub fn symbol(&self) -> String {
        let digits: String = self.to_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{SYMBOL_PREFIX}{digits}_")
    }

    pub fn find_in_bitcode(bitcode: &[u8]) -> Result<Vec<Self>, Error> {
        let prefix = SYMBOL_PREFIX.as_bytes();
        let starts = (0..bitcode.len()).filter(|&at| bitcode[at..].starts_with(prefix));
        let pairs = starts.flat_map(|at| {
            let pairs = bitcode[at + prefix.len()..].chunks(2);
            pairs.map_while(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok())
        });
        Self::parse_all(&pairs.collect::<Vec<u8>>())
    }

    pub fn links_with(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.layout == other.layout
    }
}
