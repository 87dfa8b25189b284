//! Sections whose entries are a version, a space, JSON, and a NUL.

use crate::Error;
use serde::{Serialize, de::DeserializeOwned};

pub fn entry(version: u32, contents: &impl Serialize) -> Vec<u8> {
    format!("{version} {}\0", serde_json::json!(contents)).into_bytes()
}

pub fn entries<Entry: DeserializeOwned>(
    name: &'static str,
    version: u32,
    section: &[u8],
) -> Result<Vec<Entry>, Error> {
    let damaged = || Error::Damaged(name);
    let parse = |entry: &str| {
        let (found, json) = entry.split_once(' ').ok_or_else(damaged)?;
        match found.parse().map_err(|_| damaged())? {
            found if found == version => serde_json::from_str(json).map_err(|_| damaged()),
            other => Err(Error::Version(name, other)),
        }
    };
    let text = str::from_utf8(section).map_err(|_| damaged())?;
    text.split('\0').filter(|entry| !entry.is_empty()).map(parse).collect()
}
