//! Fits the split layout around what a user's script has placed.
//!
//! Plain data must lie outside the window and, if it has objects, needs room at D. Where RAM holds
//! only data, it takes the first bytes of the script's region. Where code comes first, or there is
//! no region to shorten, it goes behind the second cells:
//!
//! ```text
//! | plain | protected | room | second cells |
//! | code | protected | second cells | plain | ... | room |
//! ```

use super::{Linked, UserScript};
use crate::link::memories::{
    BLOCK, PAGE, Region, includes, option_text, overlap, round_down, size,
};
use crate::link::memory_map::Bounds;
use crate::link::program::Piece;
use anyhow::{Context, Result, bail, ensure};
use memloom_records::symbols;

/// Between the image and the plain data's own, so that the next link finds room for its padding.
const SLACK: u64 = 256;

/// The part's memories, as far as the program may use them.
pub struct Part {
    pub flash: Option<Region>,
    pub ram: Region,
    /// The region in which the script puts variables, and the number of its declaration.
    pub region: Option<(usize, Region)>,
    /// The options that name these memories.
    pub options: String,
}

/// Whether a script's symbol is taken to give a bound of a stack or a heap.
pub fn is_stack(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !is_size(&name) && (name.contains("stack") || name.split('_').any(|word| word == "sp"))
}

pub fn is_heap(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !is_size(&name) && name.contains("heap")
}

pub fn is_size(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["size", "len", "min_", "offset", "align"].iter().any(|word| name.contains(word))
}

/// Linkers mark tables of constructors as writable.
fn is_variable(piece: &Piece) -> bool {
    let is_table = ["_array", "ctors", "dtors", "rodata", ".got", ".rel.ro"];
    !piece.is_code
        && (piece.load_address != Some(piece.addresses.start)
            || piece.is_writable && !is_table.iter().any(|word| piece.name.contains(word)))
}

impl Part {
    pub fn find(script: &UserScript, survey: &Linked, declared: &[Region]) -> Result<Self> {
        let memories = script.memories;
        let code = survey.program.address(symbols::RUNTIME_START)?;
        let variables = survey.pieces.iter().filter(|it| is_variable(it) && !script.is_plain(it));
        let stacks = survey.program.labels.iter().filter(|(name, _)| is_stack(name));
        let mut witnesses: Vec<(bool, u64)> = (variables)
            .map(|piece| (![".data", ".bss"].contains(&piece.name.as_str()), piece.addresses.start))
            .chain(stacks.map(|(_, top)| (true, top.saturating_sub(1))))
            .collect();
        witnesses.sort_by_key(|&(is_unusual, _)| is_unusual);
        let holder = |address: u64| declared.iter().position(|it| it.contains(&address));
        let is_in_ram = |address: &u64| memories.ram.as_ref().is_none_or(|it| it.contains(address));
        let addresses = || witnesses.iter().map(|(_, address)| *address);
        let region = addresses().filter(is_in_ram).find_map(holder);
        let region = region.map(|index| (index, declared[index].clone()));

        let ram = memories.ram.clone().or(region.clone().map(|(_, region)| region)).context(
            "the linker script declares no MEMORY region for variables: give the part's RAM with --ram=ORIGIN:SIZE",
        )?;
        if region.is_none() && addresses().all(|address| !ram.contains(&address)) {
            bail!("the linker script puts no variable or stack in {}", option_text("--ram", &ram));
        }
        let flash = match (&memories.flash, holder(code)) {
            _ if ram.contains(&code) && memories.flash.is_none() => None,
            (Some(flash), _) => Some(flash.clone()),
            (None, Some(index)) => Some(declared[index].clone()),
            (None, None) => bail!(
                "the code at {code:#010x} lies outside RAM: give the part's flash with --flash=ORIGIN:SIZE"
            ),
        };
        let options = flash.iter().map(|flash| option_text("--flash", flash) + " ");
        let options = options.chain([option_text("--ram", &ram)]).collect();

        // The second cells must stop short of memory that has another purpose.
        let loaded = survey.pieces.iter().filter_map(|piece| piece.load_address);
        let used: Vec<u64> = addresses().chain(loaded).chain([code]).collect();
        let reserved = declared.iter().filter(|it| !used.iter().any(|used| it.contains(used)));
        let shortened = |memory: Region, anchor: u64| {
            let starts = reserved.clone().chain(&memories.plain_regions).map(|it| it.start);
            memory.start..starts.filter(|&start| start > anchor).fold(memory.end, u64::min)
        };
        let anchor = addresses().find(|address| ram.contains(address)).unwrap_or(ram.start);
        let (flash, ram) = (flash.map(|flash| shortened(flash, code)), shortened(ram, anchor));
        Ok(Self { flash, ram, region, options })
    }
}

#[derive(PartialEq, Eq)]
pub struct Placement {
    pub bounds: Bounds,
    /// Where the script's region begins, once the plain data has its share.
    pub origin: u64,
    /// More flash would allow a greater distance, and so more RAM.
    pub is_short_of_flash: bool,
    /// The last section of code, if protected memory follows it.
    pub padded_section: Option<String>,
}

fn span(ranges: impl Iterator<Item = Region>) -> Option<Region> {
    let whole = ranges.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))?;
    Some(round_down(whole.start, BLOCK)..whole.end.next_multiple_of(BLOCK))
}

impl Placement {
    /// The protected RAM in use ends at `wanted_end`, or as near to it as the cells allow.
    pub fn of(
        script: &UserScript,
        part: &Part,
        linked: &Linked,
        has_plain_objects: bool,
        wanted_end: u64,
    ) -> Result<Self> {
        let (ram, plain_constants) = (&part.ram, script.settings.plain_constants);
        let (own, others): (Vec<&Piece>, Vec<_>) =
            linked.pieces.iter().partition(|piece| script.places_itself(&piece.name));
        let plain_size = size(
            &(linked.program.address(symbols::PLAIN_START)?
                ..linked.program.address(symbols::PLAIN_END)?),
        );
        let alignment = own.iter().map(|piece| piece.alignment).fold(BLOCK, u64::max);
        let has_plain_objects = has_plain_objects || own.len() > 1;

        let data = || others.iter().filter(|piece| !piece.is_code && !script.is_plain(piece));
        let is_in_flash =
            |it: &Region| part.flash.as_ref().is_some_and(|flash| includes(flash, it));
        let sources = || others.iter().filter_map(|piece| piece.source());
        let constants = data().map(|piece| piece.addresses.clone()).chain(sources());
        let constants = span(constants.filter(|range| is_in_flash(range) && !plain_constants));
        let variables = data().filter(|piece| is_variable(piece) && overlap(ram, &piece.addresses));
        let first_variable = variables.map(|piece| piece.addresses.start).min().unwrap_or(ram.end);
        let has_plain_lead = plain_constants && part.flash.is_none();
        let protectable = if has_plain_lead { first_variable } else { ram.start }..ram.end;
        let in_ram = || data().filter(|piece| overlap(&protectable, &piece.addresses));
        let in_place = in_ram().filter_map(|piece| piece.loaded()).chain(sources());
        let in_place = span(in_place.filter(|range| overlap(ram, range)));
        let lowest = span(in_ram().map(|piece| piece.addresses.clone()).chain(in_place.clone()));
        let lowest = lowest.map_or(ram.end, |used| used.start);

        let region =
            part.region.as_ref().map(|(_, region)| region).filter(|_| part.flash.is_some());
        let below = region.map(|region| region.start.next_multiple_of(alignment));
        let origin = match below {
            Some(start) => (start + plain_size).next_multiple_of(BLOCK),
            None => part.region.as_ref().map_or(ram.start, |(_, region)| region.start),
        };
        // What lies free before the first variable may be a stack.
        let leading = others.iter().map(|piece| &piece.addresses);
        let leading = leading.filter(|range| includes(&(origin..lowest), range));
        let free_start = leading.map(|range| range.end).fold(origin, u64::max);
        let start = match linked.is_survey && below.is_some() {
            true => origin,
            false => free_start.next_multiple_of(BLOCK).min(lowest),
        };

        let least = constants.as_ref().map_or(0, size).max(1).next_multiple_of(PAGE);
        let in_flash = others.iter().filter_map(|piece| piece.loaded()).filter(is_in_flash);
        let image_end = in_flash.map(|range| range.end).max().unwrap_or(0);
        let source = |distance: u64| {
            let cells_end = constants.as_ref().map_or(0, |constants| constants.end + distance);
            cells_end.max((image_end + SLACK).next_multiple_of(SLACK))
        };
        let excess = |distance| {
            part.flash
                .as_ref()
                .map_or(0, |it| (source(distance) + plain_size).saturating_sub(it.end))
        };
        let short_of_flash = |distance: u64| {
            format!(
                "the second cells do not fit in flash, by {} bytes: give the part's real flash with --flash=ORIGIN:SIZE, or keep constants single with --plain-constants",
                excess(distance)
            )
        };
        ensure!(excess(least) == 0, short_of_flash(least));

        // Behind the second cells of the whole window, so that no protected address leads to it.
        let plain_start =
            |distance: u64| below.unwrap_or((start + 2 * distance).next_multiple_of(alignment));
        let end = |distance: u64| {
            let room = if has_plain_objects { distance } else { 0 };
            let most = match below {
                Some(plain_start) => ram.end.saturating_sub(distance).min(plain_start + distance),
                None if plain_start(distance) + plain_size + room <= ram.end => start + distance,
                None => start,
            };
            round_down(most.min(wanted_end.next_multiple_of(BLOCK)), BLOCK).max(start)
        };
        let distances = (least..=size(ram).max(least)).step_by(PAGE as usize);
        let possible = distances.take_while(|&distance| excess(distance) == 0);
        let distance = possible.max_by_key(|&it| (end(it), !it)).unwrap_or(least);

        let plain_start = plain_start(distance);
        let first_protected = constants.as_ref().map_or(lowest, |it| it.start) + BLOCK;
        let first = data().map(|piece| piece.addresses.start).chain(sources().map(|it| it.start));
        let first =
            first.filter(|at| (first_protected - BLOCK..first_protected).contains(at)).min();
        let before = others.iter().filter(|piece| {
            first
                .is_some_and(|at| piece.addresses.end <= at && at < piece.addresses.end + 2 * BLOCK)
        });
        let last = before.max_by_key(|piece| piece.addresses.end);
        Ok(Self {
            bounds: Bounds {
                distance,
                protected: start..end(distance),
                writable_start: match part.flash {
                    Some(_) => start,
                    None => round_down(first_variable, BLOCK).clamp(start, end(distance)),
                },
                fill_start: in_place.map_or(start, |loaded| loaded.end.clamp(start, end(distance))),
                constants: constants.clone().unwrap_or(start..start),
                plain: plain_start..plain_start + plain_size,
                plain_source: if part.flash.is_some() { source(distance) } else { plain_start },
            },
            origin,
            is_short_of_flash: end(distance + PAGE) > end(distance),
            padded_section: last.filter(|piece| piece.is_code).map(|piece| piece.name.clone()),
        })
    }
}
