//! Where a protected program keeps what.

use memloom_records::{Layout, symbols};
use std::ops::Range;

/// Under the interleaved layout, the logical address of physical address zero.
const LOGICAL_ORIGIN: u32 = 0x8000_0000;

#[derive(Clone, Debug)]
pub struct Cells {
    pub layout: Layout,
    pub distance: u32,
    word_bytes: u8,
    /// Variables and constants, by the program's own addresses.
    windows: [Range<u32>; 2],
    writable: Range<u32>,
    pub plain_objects: Range<u32>,
    pub runtime: Range<u32>,
    pub runtime_data: Range<u32>,
}

impl Cells {
    /// `None` unless the program has all the symbols of a protected one.
    pub(crate) fn new(
        layout: Layout,
        word_bytes: u8,
        address: impl Fn(&str) -> Option<u32>,
    ) -> Option<Self> {
        let range = |start, end| Some(address(start)?..address(end)?);
        Some(Self {
            layout,
            distance: address(symbols::DISTANCE)?,
            word_bytes,
            windows: [
                range(symbols::PROTECTED_START, symbols::PROTECTED_END)?,
                range(symbols::CONSTANTS_START, symbols::CONSTANTS_END)?,
            ],
            writable: range(symbols::WRITABLE_START, symbols::PROTECTED_END)?,
            plain_objects: range(symbols::PLAIN_START, symbols::PLAIN_END)?,
            runtime: range(symbols::RUNTIME_START, symbols::RUNTIME_END)?,
            runtime_data: range(symbols::RUNTIME_DATA, symbols::RUNTIME_DATA_END)?,
        })
    }

    /// The physical addresses of a byte in its two cells.
    #[inline]
    pub fn of(&self, address: u32) -> [u32; 2] {
        let within = address & u32::from(self.word_bytes - 1);
        let cells = self.layout.cells(address - within, self.word_bytes, self.distance);
        cells.map(|cell| cell.wrapping_add(within))
    }

    /// For a physical address in a cell, the program's own address and whether it is the second.
    #[inline]
    pub fn owner(&self, physical: u32) -> Option<(u32, bool)> {
        let is_protected = |address: u32| self.windows.iter().any(|it| it.contains(&address));
        let word = u32::from(self.word_bytes);
        let (address, is_second) = match self.layout {
            Layout::Split if is_protected(physical) => (physical, false),
            Layout::Split => (physical.wrapping_sub(self.distance), true),
            Layout::Interleaved => (
                LOGICAL_ORIGIN | physical >> 1 & !(word - 1) | physical & (word - 1),
                physical & word != 0,
            ),
        };
        is_protected(address).then_some((address, is_second))
    }

    /// Whether a physical address is in a cell to which no repair is written back.
    #[inline]
    pub fn is_read_only(&self, physical: u32) -> bool {
        self.owner(physical).is_some_and(|(address, _)| !self.writable.contains(&address))
    }

    /// All cells, by physical address.
    pub fn ranges(&self) -> Vec<Range<u32>> {
        let windows = self.windows.iter().filter(|window| !window.is_empty());
        let ranges = windows.flat_map(|window| {
            let ([first, second], bytes) = (self.of(window.start), window.end - window.start);
            let rest =
                if self.layout == Layout::Split { second } else { first.saturating_add(bytes) };
            [first, rest].map(|start| start..start.saturating_add(bytes))
        });
        ranges.collect()
    }
}
