//! The bounds of protected memory, and the check that a link has put everything on the right side
//! of them. It judges memloom's scripts and the user's alike.

use super::memories::{
    ADDRESS_LIMIT, Memories, Region, bounds_text, includes, is_default_section, option_text,
    overlap, shifted,
};
use super::program::{Piece, Program};
use anyhow::{Result, bail, ensure};
use memloom_codec::Settings;
use memloom_records::{Layout, symbols};

/// The values of the symbols of [`symbols`]. Protected addresses are logical.
#[derive(Clone, PartialEq, Eq)]
pub struct Bounds {
    pub distance: u64,
    pub protected: Region,
    pub writable_start: u64,
    pub fill_start: u64,
    pub constants: Region,
    pub plain: Region,
    pub plain_source: u64,
}

/// Where a logical address's first cell lies under the interleaved layout.
pub fn doubled(logical: u64) -> u64 {
    (2 * logical).saturating_sub(ADDRESS_LIMIT)
}

impl Bounds {
    pub fn of(program: &Program) -> Result<Self> {
        let address = |name| program.address(name);
        Ok(Self {
            distance: address(symbols::DISTANCE)?,
            protected: address(symbols::PROTECTED_START)?..address(symbols::PROTECTED_END)?,
            writable_start: address(symbols::WRITABLE_START)?,
            fill_start: address(symbols::FILL_START)?,
            constants: address(symbols::CONSTANTS_START)?..address(symbols::CONSTANTS_END)?,
            plain: address(symbols::PLAIN_START)?..address(symbols::PLAIN_END)?,
            plain_source: address(symbols::PLAIN_SOURCE)?,
        })
    }

    pub fn definitions(&self) -> [(&'static str, u64); 10] {
        [
            (symbols::DISTANCE, self.distance),
            (symbols::PROTECTED_START, self.protected.start),
            (symbols::PROTECTED_END, self.protected.end),
            (symbols::WRITABLE_START, self.writable_start),
            (symbols::FILL_START, self.fill_start),
            (symbols::CONSTANTS_START, self.constants.start),
            (symbols::CONSTANTS_END, self.constants.end),
            (symbols::PLAIN_START, self.plain.start),
            (symbols::PLAIN_END, self.plain.end),
            (symbols::PLAIN_SOURCE, self.plain_source),
        ]
    }

    pub fn in_use(&self) -> [Region; 2] {
        [self.constants.clone(), self.protected.clone()]
    }

    /// What the image holds codewords for.
    pub fn in_image(&self) -> [Region; 2] {
        [self.constants.clone(), self.protected.start..self.fill_start]
    }

    pub fn windows(&self) -> [Region; 2] {
        self.in_use().map(|used| used.start..used.start + self.distance)
    }

    /// The physical memory that holds cells of `protected`, and that no section accounts for.
    pub fn cells(&self, protected: &Region, layout: Layout) -> Region {
        match layout {
            Layout::Split => shifted(protected, self.distance),
            Layout::Interleaved => doubled(protected.start)..doubled(protected.end),
        }
    }
}

pub struct Map<'a> {
    pub bounds: &'a Bounds,
    pub pieces: &'a [Piece],
    pub settings: &'a Settings,
    pub memories: &'a Memories,
    pub flash: Option<&'a Region>,
    pub ram: &'a Region,
}

impl Map<'_> {
    pub fn check(&self) -> Result<()> {
        check_apart(self.pieces)?;
        self.check_windows()?;
        self.pieces.iter().try_for_each(|piece| self.check_piece(piece))
    }

    fn all_cells(&self) -> [Region; 2] {
        self.bounds.in_use().map(|used| self.bounds.cells(&used, self.settings.layout))
    }

    fn check_windows(&self) -> Result<()> {
        let is_logical = self.settings.layout == Layout::Interleaved;
        let physical = self.flash.into_iter().chain([self.ram]).filter(|_| is_logical);
        for window in self.bounds.windows() {
            ensure!(
                window.end <= ADDRESS_LIMIT,
                "protected addresses would reach from {}, past 4 GiB",
                bounds_text(&window)
            );
            if let Some(memory) = physical.clone().find(|memory| overlap(memory, &window)) {
                bail!(
                    "the logical addresses {} of the interleaved layout overlap the memory at {}; use --layout=split",
                    bounds_text(&window),
                    bounds_text(memory)
                );
            }
        }
        for taken in self.bounds.windows().iter().chain(&self.all_cells()) {
            if let Some(plain) = self.memories.plain_regions.iter().find(|it| overlap(it, taken)) {
                bail!(
                    "{} overlaps protected memory, {}",
                    option_text("--plain-region", plain),
                    bounds_text(taken)
                );
            }
        }
        Ok(())
    }

    fn check_piece(&self, piece: &Piece) -> Result<()> {
        let (bounds, place) = (self.bounds, piece.describe());
        let occupied = || [piece.addresses.clone()].into_iter().chain(piece.source());
        for cells in self.all_cells() {
            if occupied().any(|range| overlap(&range, &cells)) {
                bail!("{place} lies among the second cells, {}", bounds_text(&cells));
            }
        }
        if self.memories.is_plain_section(&piece.name) {
            return self.check_plain(piece);
        } else if piece.is_code {
            let is_logical = self.settings.layout == Layout::Interleaved;
            let is_protected = bounds.in_use().iter().any(|used| overlap(used, &piece.addresses));
            ensure!(!(is_logical && is_protected), "{place} holds code, but lies among data");
            return Ok(());
        }
        let is_encoded = |range: &Region| bounds.in_image().iter().any(|it| includes(it, range));
        let stays_single = |range: &Region| {
            let is_constant = match self.flash {
                Some(flash) => includes(flash, range),
                None => includes(&(self.ram.start..bounds.protected.start), range),
            };
            self.settings.plain_constants && is_constant || self.memories.is_in_plain_region(range)
        };
        let is_in_place = piece.load_address == Some(piece.addresses.start);
        let is_protected = match is_in_place {
            true => is_encoded(&piece.addresses),
            false => includes(&bounds.protected, &piece.addresses),
        };
        ensure!(
            is_protected || stays_single(&piece.addresses),
            "{place} lies outside protected memory, {}; move it there, or name its memory with --plain-region=ORIGIN:SIZE",
            bounds_text(&bounds.protected)
        );
        ensure!(
            piece.source().is_none_or(|source| is_encoded(&source) || stays_single(&source)),
            "the initial contents of {place} lie outside protected memory"
        );
        Ok(())
    }

    fn check_plain(&self, piece: &Piece) -> Result<()> {
        let place = piece.describe();
        if let Some(window) = self.bounds.windows().iter().find(|it| overlap(it, &piece.addresses))
        {
            bail!(
                "{place} is plain, but lies in protected memory, {}; put it before all protected sections, with `. = ALIGN(64);` behind it, or take it out of the script",
                bounds_text(window)
            );
        }
        let is_own = includes(&self.bounds.plain, &piece.addresses);
        let source = || self.bounds.plain_source + piece.addresses.start - self.bounds.plain.start;
        ensure!(
            !is_own || piece.load_address.is_none_or(|address| address == source()),
            "the initial contents of {place} are not where start-up looks for them"
        );
        // Memloom's own sections have been given room if they need any.
        if is_own || self.settings.layout == Layout::Interleaved || self.settings.checks_everything
        {
            return Ok(());
        }
        let room = shifted(&piece.addresses, self.bounds.distance);
        let exists = self.flash.into_iter().chain([self.ram]).any(|it| includes(it, &room));
        let taken = self.pieces.iter().map(|other| other.addresses.clone());
        let mut taken = taken.chain(self.bounds.in_use()).chain(self.all_cells());
        ensure!(
            exists && !(piece.is_writable && taken.any(|it| overlap(&it, &room))),
            "{place} is plain, so it needs free memory at {}; or name its memory with --plain-region=ORIGIN:SIZE",
            bounds_text(&room)
        );
        Ok(())
    }
}

/// How to get code out of protected memory.
pub fn advice_on_code(pieces: &[Piece], protected: &Region, code: &Piece) -> String {
    let before = protected.start..code.addresses.start;
    let mut data = pieces.iter().filter(|it| !it.is_code && overlap(&it.addresses, &before));
    let advice = "put all code before the constants and data, with `. = ALIGN(64);` behind it";
    match (data.next(), data.next()) {
        (Some(only), None) if !is_default_section(&only.name) => format!(
            "{advice}; or, if {0} is for hardware to read, add --plain-section={0}",
            only.name
        ),
        (Some(first), _) => format!("{advice}; {} comes too early", first.describe()),
        _ => advice.to_owned(),
    }
}

/// For links that turn the linker's own check off, so as to say first by how much a program is
/// too large.
pub fn check_apart(pieces: &[Piece]) -> Result<()> {
    let views: [fn(&Piece) -> Option<Region>; 2] = [|it| Some(it.addresses.clone()), Piece::loaded];
    for view in views {
        let mut ranges: Vec<_> = pieces.iter().filter_map(|it| Some((view(it)?, it))).collect();
        ranges.sort_by_key(|(range, _)| range.start);
        if let Some(pair) = ranges.windows(2).find(|pair| overlap(&pair[0].0, &pair[1].0)) {
            bail!("{} overlaps {}", pair[0].1.describe(), pair[1].1.describe());
        }
    }
    Ok(())
}
