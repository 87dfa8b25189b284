//! Tags, and the records that say which instruction has which.

use crate::Error;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub const TAGS_SECTION: &str = ".memloom.tags";
pub const VARIABLES_SECTION: &str = ".memloom.variables";
/// The kind of metadata whose operands are names of tags.
pub const NAME_KIND: &str = "memloom.tag";
const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Tag {
    Name(String),
    /// Metadata of a kind that the user has asked to carry.
    Carried {
        kind: String,
        payload: Vec<Payload>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Payload {
    Integer(i64),
    Text(String),
}

impl Tag {
    /// As `ml_site` has them, such as `secret,my.level=3`.
    pub fn join(tags: &[Self]) -> String {
        tags.iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, payload) = match self {
            Self::Name(name) => return out.write_str(name),
            Self::Carried { kind, payload } => (kind, payload),
        };
        out.write_str(kind)?;
        payload.iter().enumerate().try_for_each(|(index, each)| {
            let separator = if index == 0 { '=' } else { ':' };
            match each {
                Payload::Integer(number) => write!(out, "{separator}{number}"),
                Payload::Text(text) => write!(out, "{separator}{text}"),
            }
        })
    }
}

/// One entry of [`TAGS_SECTION`]: the version, a byte of flags, two zeros, the length of the text,
/// the start and the end as 64-bit numbers, and the tags as JSON text.
///
/// The range is one instruction, or the code that was woven in its place. An instruction that makes
/// two tagged accesses has two entries. An object has one such section for each function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tagged {
    pub start: u64,
    pub end: u64,
    pub loads: bool,
    pub stores: bool,
    pub tags: Vec<Tag>,
}

impl Tagged {
    /// Where an entry's addresses lie, for relocations, and where its text starts.
    pub const START_OFFSET: u32 = 8;
    pub const END_OFFSET: u32 = 16;
    pub const TEXT_OFFSET: u32 = 24;

    pub fn to_bytes(&self) -> Vec<u8> {
        let text = serde_json::to_vec(&self.tags).expect("texts and numbers are valid JSON");
        let mut bytes = vec![VERSION, u8::from(self.loads) | u8::from(self.stores) << 1, 0, 0];
        bytes.extend((text.len() as u32).to_le_bytes());
        bytes.extend([self.start, self.end].into_iter().flat_map(u64::to_le_bytes).chain(text));
        bytes
    }

    /// Every entry, with its offset in the section.
    pub fn parse_all(section: &[u8]) -> Result<Vec<(u32, Self)>, Error> {
        let damaged = || Error::Damaged(TAGS_SECTION);
        let (mut entries, mut rest) = (Vec::new(), section);
        while let Some(&version) = rest.first() {
            if version != VERSION {
                return Err(Error::Version(TAGS_SECTION, version.into()));
            }
            let offset = (section.len() - rest.len()) as u32;
            let head = rest.split_off(..Self::TEXT_OFFSET as usize).ok_or_else(damaged)?;
            let [first, start, end] =
                [0, 1, 2].map(|at| u64::from_le_bytes(head.as_chunks().0[at]));
            let text = rest.split_off(..(first >> 32) as usize).ok_or_else(damaged)?;
            let tags = serde_json::from_slice(text).map_err(|_| damaged())?;
            let (loads, stores) = (head[1] & 1 != 0, head[1] & 2 != 0);
            entries.push((offset, Self { start, end, loads, stores, tags }));
        }
        Ok(entries)
    }
}

/// One entry of [`VARIABLES_SECTION`]: the version, a space, this as JSON, and a NUL. Only a
/// variable's own file learns its tags from the compiler, so the link checks that the others know them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variables {
    pub file: String,
    /// The tags of those that it defines for other files, if they have any.
    pub defined: BTreeMap<String, BTreeSet<String>>,
    /// The tags that it gives those of other files that it accesses by name.
    pub named: BTreeMap<String, BTreeSet<String>>,
}

impl Variables {
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json::entry(VERSION.into(), self)
    }

    pub fn parse_all(section: &[u8]) -> Result<Vec<Self>, Error> {
        crate::json::entries(VARIABLES_SECTION, VERSION.into(), section)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_of_variables_keeps_its_meaning() {
        let bytes =
            concat!(r#"1 {"defined":{"key":["a"]},"file":"x.c","named":{"other":[]}}"#, "\0");
        let all = Variables::parse_all(bytes.as_bytes()).unwrap();
        assert!(all[0].defined["key"].contains("a") && all[0].named["other"].is_empty());
        assert_eq!(Variables::parse_all(&all[0].to_bytes()), Ok(all));
    }

    #[test]
    fn version_1_bytes_keep_their_meaning() {
        let mut bytes = vec![1, 2, 0, 0, 38, 0, 0, 0];
        bytes.extend([4, 0, 0, 0x80, 0, 0, 0, 0, 8, 0, 0, 0x80, 0, 0, 0, 0]);
        bytes.extend(r#"["é",{"kind":"k","payload":[-3,"x"]}]"#.bytes());
        let payload = vec![Payload::Integer(-3), Payload::Text("x".into())];
        let tags = vec![Tag::Name("é".into()), Tag::Carried { kind: "k".into(), payload }];
        assert_eq!(Tag::join(&tags), "é,k=-3:x");
        let entry =
            Tagged { start: 0x8000_0004, end: 0x8000_0008, loads: false, stores: true, tags };
        assert_eq!(entry.to_bytes(), bytes);
        assert_eq!(Tagged::parse_all(&bytes), Ok(vec![(0, entry)]));
        assert_eq!(Tagged::parse_all(&bytes[..61]), Err(Error::Damaged(TAGS_SECTION)));
        assert_eq!(Tagged::parse_all(&[2; 24]), Err(Error::Version(TAGS_SECTION, 2)));
    }
}
