//! Refuses to link code that was built under other policies.

use anyhow::{Context, Result, bail};
use memloom_records::{STAMP_SECTION, Stamp};
use object::{Object, ObjectSection};
use std::fmt::Display;

pub fn is_bitcode(contents: &[u8]) -> bool {
    contents.starts_with(b"BC\xc0\xde") || contents.starts_with(b"\xde\xc0\x17\x0b")
}

/// What cannot be read has none; the rewriter or the linker will speak of it.
fn stamps(contents: &[u8]) -> Result<Vec<Stamp>> {
    if is_bitcode(contents) {
        return Ok(Stamp::find_in_bitcode(contents)?);
    }
    let mut stamps = Vec::new();
    if let Ok(file) = object::File::parse(contents) {
        for section in file.sections().filter(|section| section.name() == Ok(STAMP_SECTION)) {
            stamps.extend(Stamp::parse_all(section.data()?)?);
        }
    }
    Ok(stamps)
}

pub fn check(own: Option<&Stamp>, contents: &[u8], name: &dyn Display) -> Result<()> {
    for stamp in stamps(contents).with_context(|| name.to_string())? {
        let built = format!("{name} has code built with {}", stamp.options());
        match own {
            Some(own) if own.links_with(&stamp) => {}
            Some(own) if own.options() == stamp.options() => bail!(
                "{built}, but a policy or an option that goes with it has changed since; compile it again"
            ),
            Some(own) => bail!("{built}, but this link has {}", own.options()),
            None => bail!("{built}, but this link has no policy; add --policy={}", stamp.name),
        }
    }
    Ok(())
}
