//! What the command line says about the part's memories, and the arithmetic of their addresses.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// Wider than an address, so that a region may end at 4 GiB.
pub type Region = std::ops::Range<u64>;

pub const ADDRESS_LIMIT: u64 = 1 << 32;
/// The bounds of protected memory are multiples of this.
pub const BLOCK: u64 = 64;
/// The distance is a multiple of this, so that one `lui` loads it.
pub const PAGE: u64 = 4096;
/// Sections with these names hold what the compiler knows to be protected.
const DEFAULT_SECTIONS: [&str; 10] = [
    ".text", ".data", ".sdata", ".bss", ".sbss", ".rodata", ".srodata", ".tdata", ".tbss", "COMMON",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memories {
    pub flash: Option<Region>,
    pub ram: Option<Region>,
    pub plain_regions: Vec<Region>,
    pub plain_sections: Vec<String>,
}

impl Memories {
    pub fn add_plain_section(&mut self, name: String) -> Result<()> {
        let is_ordinary = |each: char| each.is_ascii_alphanumeric() || "._".contains(each);
        ensure!(
            name.chars().all(is_ordinary),
            "--plain-section={name}: a name may have only letters, digits, `.` and `_`"
        );
        ensure!(
            !is_default_section(&name) && !name.starts_with(".memloom"),
            "--plain-section={name}: the compiler itself uses that name; give the objects a section of their own"
        );
        self.plain_sections.extend((!self.plain_sections.contains(&name)).then_some(name));
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        for (name, region) in [("--flash", &self.flash), ("--ram", &self.ram)] {
            // Under the interleaved layout, a block of protected memory takes twice its size.
            let unit = 2 * BLOCK;
            if region.as_ref().is_some_and(|region| (region.start | region.end) % unit != 0) {
                bail!("the origin and the size of {name} must be multiples of {unit}");
            }
        }
        if let (Some(flash), Some(ram)) = (&self.flash, &self.ram) {
            ensure!(!overlap(flash, ram), "--flash and --ram overlap");
        }
        Ok(())
    }

    pub fn is_in_plain_region(&self, range: &Region) -> bool {
        self.plain_regions.iter().any(|region| includes(region, range))
    }

    pub fn is_plain_section(&self, name: &str) -> bool {
        name.starts_with(memloom_records::symbols::PLAIN_SECTION_PREFIX)
            || self.plain_sections.iter().any(|plain| plain == name)
    }
}

pub fn is_default_section(name: &str) -> bool {
    DEFAULT_SECTIONS.iter().any(|default| {
        name.strip_prefix(default).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

/// Reads `ORIGIN:SIZE`.
pub fn parse_region(option: &str, text: &str) -> Result<Region> {
    let numbers = text
        .split_once(':')
        .and_then(|(origin, size)| parse_number(origin).zip(parse_number(size)));
    let (origin, size) = numbers.with_context(|| {
        format!("{option}={text}: expected ORIGIN:SIZE, such as {option}=0x20000000:64K")
    })?;
    ensure!(size > 0, "{option}={text}: the size is zero");
    let end = origin.checked_add(size).filter(|&end| end <= ADDRESS_LIMIT);
    Ok(origin..end.with_context(|| format!("{option}={text}: programs must lie below 4 GiB"))?)
}

pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let scaled = [('k', 1 << 10), ('m', 1 << 20)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = scaled.unwrap_or((&text, 1));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok()?.checked_mul(unit)
}

/// As both the command line and a linker script read it.
pub fn size_text(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20..64 => format!("{}M", bytes >> 20),
        10..20 => format!("{}K", bytes >> 10),
        _ => bytes.to_string(),
    }
}

pub fn option_text(option: &str, region: &Region) -> String {
    format!("{option}={:#x}:{}", region.start, size_text(size(region)))
}

pub fn bounds_text(region: &Region) -> String {
    format!("{:#010x} to {:#010x}", region.start, region.end)
}

pub fn size(region: &Region) -> u64 {
    region.end.saturating_sub(region.start)
}

pub fn overlap(one: &Region, other: &Region) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

pub fn includes(outer: &Region, inner: &Region) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn shifted(region: &Region, distance: u64) -> Region {
    region.start + distance..region.end + distance
}

pub fn round_down(address: u64, unit: u64) -> u64 {
    address - address % unit
}

/// What is left of `region`, in order of address.
pub fn without<'a>(region: &Region, holes: impl IntoIterator<Item = &'a Region>) -> Vec<Region> {
    holes.into_iter().filter(|hole| !hole.is_empty()).fold(vec![region.clone()], |parts, hole| {
        let sides = |part: Region| {
            [part.start..part.end.min(hole.start), part.start.max(hole.end)..part.end]
        };
        parts.into_iter().flat_map(sides).filter(|part| !part.is_empty()).collect()
    })
}
