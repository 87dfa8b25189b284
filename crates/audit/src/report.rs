use crate::image::Image;
use crate::judge::Judgement;
use crate::{Class, Exemption, Line, Listing, PlainSection, plain_data};
use memloom_records::{Origin, Stamp};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

const VERSION: u32 = 1;
const PROBLEMS_SHOWN: usize = 20;
const OBJECTS_SHOWN: usize = 20;

/// Memory instructions, by class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub encoded: u64,
    pub exempt: u64,
    pub missed: u64,
}

impl Counts {
    fn add(&mut self, class: Class) {
        match class {
            Class::Encoded => self.encoded += 1,
            Class::Exempt(_) => self.exempt += 1,
            Class::Missed => self.missed += 1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OriginCounts {
    /// `None` gathers what has no record: the runtime, emergency spills, and unwoven code.
    pub origin: Option<Origin>,
    pub logical_accesses: u64,
    pub instructions: Counts,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub address: u32,
    pub function: Option<String>,
    /// From the start of the function.
    pub offset: u32,
    pub instruction: Option<String>,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Of the JSON format.
    pub version: u32,
    /// Each distinct stamp; none for a plain build.
    pub policies: Vec<Stamp>,
    /// The accesses, as the plain program would make them, that were shown to be encoded. Each
    /// takes several memory instructions.
    pub logical_accesses: u64,
    pub instructions: Counts,
    pub origins: Vec<OriginCounts>,
    pub exemptions: BTreeMap<Exemption, u64>,
    /// The data that is left out of protection, in order of address. A plain build lists none.
    pub plain_data: Vec<PlainSection>,
    /// In order of address.
    pub problems: Vec<Problem>,
    #[serde(skip)]
    pub listing: Listing,
}

impl Report {
    pub(crate) fn new(image: Image<'_>, mut lines: Vec<Line>, judgement: Judgement) -> Self {
        let mut instructions = Counts::default();
        let mut exemptions = BTreeMap::new();
        let mut origins = BTreeMap::<_, OriginCounts>::new();
        for (line, mark) in lines.iter_mut().zip(judgement.marks) {
            (line.class, line.origin) = (mark.class, mark.origin);
            let Some(class) = mark.class else { continue };
            instructions.add(class);
            origins.entry(mark.origin).or_default().instructions.add(class);
            if let Class::Exempt(exemption) = class {
                *exemptions.entry(exemption).or_default() += 1;
            }
        }
        for &origin in &judgement.encoded_sites {
            origins.entry(Some(origin)).or_default().logical_accesses += 1;
        }
        let mut origins: Vec<_> =
            origins.into_iter().map(|(origin, row)| OriginCounts { origin, ..row }).collect();
        origins.sort_by_key(|row| row.origin.is_none());

        let plain_data = image.map.as_ref().map(|map| plain_data::list(&image, &lines, map));
        let listing = Listing { lines, functions: image.functions };
        let mut problems: Vec<_> = (judgement.problems.into_iter())
            .map(|(address, reason)| Problem::new(&listing, address, reason))
            .collect();
        problems.sort_by_key(|problem| problem.address);
        problems.dedup();
        Self {
            version: VERSION,
            policies: image.stamps,
            logical_accesses: judgement.encoded_sites.len() as u64,
            instructions,
            origins,
            exemptions,
            plain_data: plain_data.unwrap_or_default(),
            problems,
            listing,
        }
    }

    pub fn passed(&self) -> bool {
        self.problems.is_empty() && self.instructions.missed == 0
    }
}

impl Problem {
    fn new(listing: &Listing, address: u32, reason: String) -> Self {
        let function = listing.function_at(address);
        let instruction = listing.line_at(address).and_then(Line::instruction);
        Self {
            address,
            function: function.map(|function| function.name.clone()),
            offset: function.map_or(0, |function| address - function.address),
            instruction: instruction.map(|instruction| instruction.to_string()),
            reason,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#010x}", self.address)?;
        if let Some(function) = &self.function {
            write!(out, " {function}+{:#x}", self.offset)?;
        }
        if let Some(instruction) = &self.instruction {
            write!(out, " `{instruction}`")?;
        }
        write!(out, ": {}", self.reason)
    }
}

/// The section and its largest objects, a line each.
impl fmt::Display for PlainSection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        writeln!(out, "{:>8} bytes in {name}, at {:#010x}", self.bytes, self.address)?;
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort_by_key(|object| std::cmp::Reverse(object.bytes));
        for object in objects.iter().take(OBJECTS_SHOWN) {
            writeln!(out, "{:>12} {}", object.bytes, object.name.escape_debug())?;
        }
        match objects.len().saturating_sub(OBJECTS_SHOWN) {
            0 => Ok(()),
            rest => writeln!(out, "{:>12} and {rest} more, which --json lists", ""),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.policies.is_empty() {
            writeln!(out, "policy: none")?;
        }
        for stamp in &self.policies {
            writeln!(out, "policy: {}, {} layout", stamp.name, stamp.layout)?;
        }
        writeln!(
            out,
            "\n{:<16}{:>10}{:>10}{:>10}{:>10}",
            "origin", "accesses", "encoded", "exempt", "missed"
        )?;
        for row in &self.origins {
            let name = row.origin.map_or("other", Origin::name);
            let (accesses, Counts { encoded, exempt, missed }) =
                (row.logical_accesses, row.instructions);
            writeln!(out, "{name:<16}{accesses:>10}{encoded:>10}{exempt:>10}{missed:>10}")?;
        }
        if !self.exemptions.is_empty() {
            writeln!(out)?;
        }
        for (exemption, count) in &self.exemptions {
            writeln!(out, "{count:>8} exempt: {}", exemption.reason())?;
        }
        if !self.plain_data.is_empty() {
            writeln!(out, "\nleft out of protection:")?;
        }
        self.plain_data.iter().try_for_each(|section| section.fmt(out))?;
        match self.problems.len() {
            0 => {}
            1 => writeln!(out, "\n1 problem:")?,
            total @ ..=PROBLEMS_SHOWN => writeln!(out, "\n{total} problems:")?,
            total => writeln!(out, "\nthe first {PROBLEMS_SHOWN} of {total} problems:")?,
        }
        for problem in self.problems.iter().take(PROBLEMS_SHOWN) {
            writeln!(out, "  {problem}")?;
        }
        let Counts { encoded, exempt, missed } = self.instructions;
        let verdict = if self.passed() { "passed" } else { "failed" };
        let total = encoded + exempt + missed;
        writeln!(
            out,
            "\naudit {verdict}: of {total} memory instructions, {encoded} encoded, \
             {exempt} exempt, {missed} missed"
        )
    }
}
