//! The data that is left out of protection, and sections that lie where they must not.

use crate::image::{Image, Section};
use crate::memory_map::{MemoryMap, common_bytes, extent, widened};
use crate::{Content, Line};
use memloom_records::symbols::PLAIN_SECTION_PREFIX;
use serde::Serialize;
use std::ops::Range;

/// How sections that hold nothing but cells are named.
const CELL_SECTION_PREFIXES: [&str; 2] = [".memloom.second", ".memloom.cells"];

/// A section with data that is not protected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PlainSection {
    pub name: String,
    pub address: u32,
    /// Without the runtime's own data. In a section of code, only what is marked as data counts.
    pub bytes: u64,
    /// In order of address.
    pub objects: Vec<PlainObject>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PlainObject {
    pub name: String,
    pub address: u32,
    pub bytes: u32,
}

fn program_sections<'a>(image: &'a Image<'_>) -> impl Iterator<Item = &'a Section<'a>> {
    let holds_cells = |name: &str| CELL_SECTION_PREFIXES.iter().any(|each| name.starts_with(each));
    image.sections.iter().filter(move |section| !holds_cells(&section.name))
}

/// How many of these addresses are neither protected nor the runtime's.
fn bytes_left_out(addresses: &Range<u32>, map: &MemoryMap) -> u64 {
    let in_use = map.windows().map(|window| window.start..window.end);
    let covered = in_use.chain([map.runtime.clone(), map.runtime_data.clone()]);
    let covered = covered.map(|covered| common_bytes(&widened(&covered), &widened(addresses)));
    (addresses.len() as u64).saturating_sub(covered.sum())
}

/// The addresses of a section that hold data.
fn data_in(section: &Section<'_>, lines: &[Line]) -> Vec<Range<u32>> {
    if !section.is_code {
        return vec![section.addresses.clone()];
    }
    let [first, end] = [section.addresses.start, section.addresses.end]
        .map(|address| lines.partition_point(|line| line.address < address));
    let data = lines[first..end].iter().filter(|line| line.content == Content::Data);
    data.map(|line| line.address..line.end()).collect()
}

/// In order of address.
pub(crate) fn list(image: &Image<'_>, lines: &[Line], map: &MemoryMap) -> Vec<PlainSection> {
    let describe = |section: &Section<'_>| {
        let mut objects: Vec<_> = (section.objects.iter())
            .filter(|object| {
                bytes_left_out(&(object.address..object.address.saturating_add(object.bytes)), map)
                    != 0
            })
            .map(|object| PlainObject {
                name: String::from_utf8_lossy(object.name).into_owned(),
                address: object.address,
                bytes: object.bytes,
            })
            .collect();
        objects.sort_by_key(|object| object.address);
        let bytes = data_in(section, lines).iter().map(|data| bytes_left_out(data, map)).sum();
        let (name, address) = (section.name.to_string(), section.addresses.start);
        (bytes != 0).then_some(PlainSection { name, address, bytes, objects })
    };
    let mut sections: Vec<_> = program_sections(image).filter_map(describe).collect();
    sections.sort_by_key(|section| section.address);
    sections
}

/// The sections that woven code would misread or overwrite, with the reasons.
pub(crate) fn misplaced(image: &Image<'_>, lines: &[Line], map: &MemoryMap) -> Vec<(u32, String)> {
    let problem = |section: &Section<'_>| {
        let (addresses, data) = (widened(&section.addresses), data_in(section, lines));
        let is_unencoded_in_window = map.windows().any(|window| {
            let first_unencoded = if section.name.starts_with(PLAIN_SECTION_PREFIX) {
                window.start
            } else {
                window.end
            };
            let rest = u64::from(first_unencoded)..extent(window.start, map.distance).end;
            data.iter().any(|data| common_bytes(&rest, &widened(data)) != 0)
        });
        let mut cells = map.windows().map(|window| map.taken_by(window)[1].clone());
        let place = if cells.any(|cells| common_bytes(&cells, &addresses) != 0) {
            "lies among the cells of protected memory"
        } else if is_unencoded_in_window {
            "is plain, but lies where range checks take memory to be protected"
        } else {
            return None;
        };
        Some((section.addresses.start, format!("section {} {place}", section.name.escape_debug())))
    };
    program_sections(image).filter_map(problem).collect()
}
