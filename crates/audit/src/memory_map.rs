//! The addresses that make a program a protected one.
//!
//! An address that comes from a register is a `u64`, since on RV64 it may lie above the program.

use crate::Error;
use memloom_records::{Layout, symbols};
use memloom_riscv::{Register, Xlen};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Under the interleaved layout, the logical address of physical address zero.
const LOGICAL_ORIGIN: u32 = 0x8000_0000;

/// Protected memory in RAM or in flash. Range checks take it to be `distance` bytes long.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub start: u32,
    /// The end of the codewords that the image holds.
    pub image_end: u32,
    /// The end of the part in use.
    pub end: u32,
}

pub(crate) struct MemoryMap {
    pub xlen: Xlen,
    pub layout: Layout,
    pub distance: u32,
    pub variables: Window,
    pub constants: Option<Window>,
    /// Where repairs may be written back.
    pub writable: Range<u32>,
    /// The plain data that start-up copies, and from where.
    pub copied: Option<(Range<u32>, u32)>,
    pub runtime: Range<u32>,
    pub runtime_data: Range<u32>,
    pub encode: u32,
    pub decode: u32,
    /// The linker may drop these four, and any routine, if nothing uses them.
    pub boot: Option<u32>,
    pub fault: Option<u32>,
    pub repair: Option<u32>,
    pub spill: Option<u32>,
    /// The routine that performs an access, by its link register.
    pub perform: [Option<u32>; 32],
}

pub(crate) fn extent(start: impl Into<u64>, bytes: u32) -> Range<u64> {
    let start = start.into();
    start..start.saturating_add(bytes.into())
}

pub(crate) fn widened(range: &Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}

pub(crate) fn common_bytes(left: &Range<u64>, right: &Range<u64>) -> u64 {
    left.end.min(right.end).saturating_sub(left.start.max(right.start))
}

fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl MemoryMap {
    pub fn new(xlen: Xlen, layout: Layout, named: &FxHashMap<&str, u32>) -> Result<Self, Error> {
        let optional = |name: &str| named.get(name).copied();
        let required = |name: &'static str| optional(name).ok_or(Error::MissingSymbol(name));
        let window = |start, image_end, end| {
            let (start, image_end, end) = (required(start)?, required(image_end)?, required(end)?);
            Ok::<_, Error>(Window { start, image_end, end })
        };
        let variables =
            window(symbols::PROTECTED_START, symbols::FILL_START, symbols::PROTECTED_END)?;
        let constants =
            window(symbols::CONSTANTS_START, symbols::CONSTANTS_END, symbols::CONSTANTS_END)?;
        let plain = required(symbols::PLAIN_START)?..required(symbols::PLAIN_END)?;
        let source = required(symbols::PLAIN_SOURCE)?;
        let map = Self {
            xlen,
            layout,
            distance: required(symbols::DISTANCE)?,
            variables,
            constants: (constants.start != variables.start).then_some(constants),
            writable: required(symbols::WRITABLE_START)?..variables.end,
            copied: (source != plain.start && !plain.is_empty()).then_some((plain, source)),
            runtime: required(symbols::RUNTIME_START)?..required(symbols::RUNTIME_END)?,
            runtime_data: required(symbols::RUNTIME_DATA)?..required(symbols::RUNTIME_DATA_END)?,
            encode: required(symbols::ENCODE)?,
            decode: required(symbols::DECODE)?,
            boot: optional(symbols::BOOT),
            fault: optional(symbols::FAULT),
            repair: optional(symbols::REPAIR),
            spill: optional(symbols::SPILL),
            perform: std::array::from_fn(|link| {
                optional(&format!("{}{link}", symbols::PERFORM_PREFIX))
            }),
        };
        map.flaw().map_or(Ok(map), |flaw| Err(Error::MemoryMap(flaw)))
    }

    fn flaw(&self) -> Option<&'static str> {
        let distance = self.distance;
        if distance == 0 || !distance.is_multiple_of(4096) {
            return Some("the distance must be a multiple of 4096");
        }
        if let Some(flaw) = self.windows().find_map(|window| self.flaw_of(window)) {
            return Some(flaw);
        }
        let meets_cells_of_other = |constants: Window| {
            let ([first, second], [other_first, other_second]) =
                (self.taken_by(self.variables), self.taken_by(constants));
            let pairs =
                [(&first, &other_second), (&second, &other_first), (&second, &other_second)];
            pairs.into_iter().any(|(left, right)| common_bytes(left, right) != 0)
        };
        let source = self.copied.as_ref().map(|(to, from)| extent(*from, to.end - to.start));
        let spill = self.spill.map(|spill| extent(spill, symbols::SPILL_BYTES));
        let runtime_data = widened(&self.runtime_data);
        if self.variables.start == self.variables.end {
            Some("protected memory is empty")
        } else if self.constants.is_some_and(meets_cells_of_other) {
            Some("the cells of the constants and those of the variables overlap")
        } else if !self.is_plain(&runtime_data) {
            Some("the runtime's data is not in plain memory")
        } else if spill.is_some_and(|spill| !encloses(&runtime_data, &spill)) {
            Some("the emergency spill area is not among the runtime's data")
        } else if source.is_some_and(|source| !self.is_plain(&source)) {
            Some("what start-up copies to plain data is not in plain memory")
        } else {
            None
        }
    }

    fn flaw_of(&self, Window { start, image_end, end }: Window) -> Option<&'static str> {
        let reach = if self.layout == Layout::Split { end } else { start };
        if !(start | image_end | end).is_multiple_of(64) {
            Some("the bounds of protected memory must be multiples of 64")
        } else if start > image_end || image_end > end {
            Some("the bounds of protected memory are out of order")
        } else if end - start > self.distance {
            Some("protected memory is longer than its window")
        } else if reach.checked_add(self.distance).is_none() {
            Some("protected memory reaches beyond the last address")
        } else if self.layout == Layout::Interleaved && start < LOGICAL_ORIGIN {
            Some("protected memory has no logical address")
        } else {
            None
        }
    }

    pub fn word_bytes(&self) -> u32 {
        self.xlen.bytes().into()
    }

    pub fn windows(&self) -> impl Iterator<Item = Window> + use<> {
        [self.variables].into_iter().chain(self.constants)
    }

    /// The physical addresses of the cells of a word.
    pub fn cells(&self, word: u32) -> [u32; 2] {
        self.layout.cells(word, self.xlen.bytes(), self.distance)
    }

    /// The window itself, and the cells in use that lie outside it.
    pub fn taken_by(&self, window: Window) -> [Range<u64>; 2] {
        let (used, [first, second]) = (window.end - window.start, self.cells(window.start));
        let cells = match self.layout {
            Layout::Split => extent(second, used),
            Layout::Interleaved => extent(first, 2 * used),
        };
        [extent(window.start, self.distance), cells]
    }

    /// Whether a load's range check takes `address` to be protected.
    pub fn is_protected(&self, address: u64) -> bool {
        self.windows().any(|window| extent(window.start, self.distance).contains(&address))
    }

    /// Whether these addresses are neither protected nor those of cells.
    pub fn is_plain(&self, addresses: &Range<u64>) -> bool {
        let mut taken = self.windows().flat_map(|window| self.taken_by(window));
        taken.all(|taken| common_bytes(&taken, addresses) == 0)
    }

    pub fn is_runtime_data(&self, addresses: &Range<u64>) -> bool {
        encloses(&widened(&self.runtime_data), addresses)
    }

    pub fn is_spill(&self, addresses: &Range<u64>) -> bool {
        self.spill.is_some_and(|spill| encloses(&extent(spill, symbols::SPILL_BYTES), addresses))
    }

    pub fn performs(&self, link: Register, target: u32) -> bool {
        link != Register::ZERO && self.perform[link.index()] == Some(target)
    }
}
