//! What a policy learns about the place of an access or a call: the `ml_site` of `memloom.h`.

use crate::Origin;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub file: String,
    /// The one whose text has the line, even if that was inlined.
    pub function: String,
    /// Empty if there is none.
    pub tag: String,
    pub line: u32,
    pub column: u16,
    pub origin: Origin,
    pub flags: u8,
}

impl Source {
    pub const STORE: u8 = 1;
    pub const VOLATILE: u8 = 2;
    pub const ATOMIC: u8 = 4;
    /// One piece of a copy, a fill, a vector, or another access of more than eight bytes.
    pub const PART: u8 = 8;
    pub const CALL: u8 = 16;

    /// The same in every build and directory. `within` is the symbol whose code has the site, and
    /// `ordinal` counts the equal sources before it there.
    pub fn id(&self, within: &str, ordinal: u32) -> u64 {
        // The path to a file depends on where the compiler runs.
        let name = self.file.rsplit('/').next().unwrap_or_default();
        let Self { function, line, column, origin, flags, .. } = self;
        let origin = origin.name();
        let text =
            format!("{name}\0{function}\0{within}\0{line} {column} {origin} {flags} {ordinal}");
        u64::from_le_bytes(blake3::hash(text.as_bytes()).as_bytes().as_chunks().0[0])
    }
}

/// Tells apart the sites that have equal sources.
#[derive(Default)]
pub struct SiteIds(std::collections::HashMap<u64, u32>);

impl SiteIds {
    /// The id of the next site with this source, in the function of that name.
    pub fn next(&mut self, source: &Source, within: &str) -> u64 {
        let first = source.id(within, 0);
        let count = self.0.entry(first).or_default();
        *count += 1;
        if *count == 1 { first } else { source.id(within, *count - 1) }
    }
}
