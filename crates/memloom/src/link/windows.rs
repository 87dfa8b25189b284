//! Refuses a call from one file to another that would find no window in its registers.

use anyhow::{Result, ensure};
use memloom_records::windows::{Entry, Role, WINDOWS_SECTION};
use object::{Object, ObjectSection};
use std::collections::HashMap;

pub fn check(file: &object::File) -> Result<()> {
    let Some(section) = file.section_by_name(WINDOWS_SECTION) else { return Ok(()) };
    let entries = Entry::parse_all(section.data()?)?;
    let defined = entries.iter().filter(|entry| entry.role == Role::Defined);
    let receivers: HashMap<_, _> = defined.map(|entry| (&entry.symbol, &entry.banks)).collect();
    let objection = |entry: &Entry| {
        Some(format!("{}: {}", entry.place, entry.objection(receivers.get(&entry.symbol)?)?))
    };
    let objections: Vec<String> = entries.iter().filter_map(objection).collect();
    ensure!(objections.is_empty(), "{}", objections.join("\nmemloom: error: "));
    Ok(())
}
