//! What lets the link check calls to functions whose windows are in ordinary registers.

use crate::Error;

pub const WINDOWS_SECTION: &str = ".memloom.windows";
const VERSION: u32 = 1;

/// Stored as five texts, each closed by a NUL: the version, the role, and the other three fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub role: Role,
    pub symbol: String,
    pub banks: Vec<String>,
    /// `FILE:LINE`, or less if that is not known.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The symbol is a function that receives the banks.
    Defined,
    /// It is called by a function that holds the banks.
    Called,
    /// Its address is taken.
    Named,
}

const ROLES: [(Role, &str); 3] =
    [(Role::Defined, "defined"), (Role::Called, "called"), (Role::Named, "named")];

impl Entry {
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { role, symbol, banks, place } = self;
        let (role, banks) = (ROLES[*role as usize].1, banks.join(","));
        format!("{VERSION}\0{role}\0{symbol}\0{banks}\0{place}\0").into_bytes()
    }

    pub fn parse_all(section: &[u8]) -> Result<Vec<Self>, Error> {
        let damaged = || Error::Damaged(WINDOWS_SECTION);
        let text = String::from_utf8_lossy(section);
        let (mut fields, mut entries) = (text.split_terminator('\0'), Vec::new());
        while let Some(version) = fields.next() {
            let version = version.parse().map_err(|_| damaged())?;
            if version != VERSION {
                return Err(Error::Version(WINDOWS_SECTION, version));
            }
            let mut next = || fields.next().ok_or_else(damaged);
            let role = next()?;
            entries.push(Self {
                role: ROLES.iter().find(|(_, name)| *name == role).ok_or_else(damaged)?.0,
                symbol: next()?.to_owned(),
                banks: next()?.split_terminator(',').map(str::to_owned).collect(),
                place: next()?.to_owned(),
            });
        }
        Ok(entries)
    }

    /// What is wrong with this use of a function that receives these banks, if anything.
    pub fn objection(&self, received: &[String]) -> Option<String> {
        let (symbol, bank) = (&self.symbol, received.iter().find(|it| !self.banks.contains(it))?);
        let has = format!("`{symbol}` has its window `{bank}` in ordinary registers");
        match self.role {
            Role::Defined => None,
            Role::Called => Some(format!(
                "{has}, so its caller must have that window too, or call ml_window_load"
            )),
            Role::Named => Some(format!("{has}, so its address cannot be taken")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = b"1\0defined\0step\0a,b\0one.c:3\x001\0named\0step\0\0two.c\0";

    #[test]
    fn version_one_still_opens() {
        let entries = Entry::parse_all(SAMPLE).unwrap();
        assert_eq!(entries[0].banks, ["a", "b"]);
        assert_eq!((entries[1].role, entries[1].banks.len()), (Role::Named, 0));
        assert_eq!(entries.iter().flat_map(Entry::to_bytes).collect::<Vec<_>>(), SAMPLE);
    }

    #[test]
    fn other_sections_are_refused() {
        assert_eq!(Entry::parse_all(b"2\0"), Err(Error::Version(WINDOWS_SECTION, 2)));
        assert_eq!(Entry::parse_all(&SAMPLE[..12]), Err(Error::Damaged(WINDOWS_SECTION)));
    }
}
