//! Refuses a program in which a file accesses a tagged variable without knowing its tags.

use anyhow::{Result, bail};
use memloom_records::tags::{VARIABLES_SECTION, Variables};
use object::{Object, ObjectSection};
use std::collections::HashMap;

pub fn check(file: &object::File) -> Result<()> {
    let Some(section) = file.section_by_name(VARIABLES_SECTION) else { return Ok(()) };
    let files = Variables::parse_all(section.data()?)?;
    let defined = files
        .iter()
        .flat_map(|file| file.defined.iter().map(move |(name, tags)| (name, (file, tags))));
    let defined: HashMap<_, _> = defined.collect();
    for user in &files {
        for (name, known) in &user.named {
            let Some((owner, tags)) = defined.get(name) else { continue };
            if let Some(tag) = tags.difference(known).next() {
                bail!(
                    "{} accesses `{name}` without the tag that it has in {}; add ML_TAG_EXTERN({tag:?}, {name}); behind its declaration",
                    user.file,
                    owner.file
                );
            }
        }
    }
    Ok(())
}
