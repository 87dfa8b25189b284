//! The board's RAM, which knows what has changed in it.
//!
//! Each line of 64 bytes has a byte of marks. The inner loop tests the marks of an access's first
//! byte, and leaves the access to [`Ram::write`] and its callers if any is one to avoid. So a line
//! is open to stores only while it and the next are listed as changed, and hold nothing special.

use crate::image::{RAM_BYTES, RAM_START};
use crate::log::Access;
use crate::{Bus, Side};
use memloom_riscv::Instruction;
use rustc_hash::FxHashMap;
use std::ops::Range;

const LINE: usize = 64;
const LINES: usize = RAM_BYTES as usize / LINE;
/// With a last line that no address has, so that every other has a next.
pub(crate) type Contents = [u8; (LINES + 1) * LINE];
pub(crate) type Marks = [u8; LINES + 1];
pub(crate) type Line = [u8; LINE];

/// A store behind so many open lines is taken for a part of a fill, and opens so many more.
const FILL_SEEN: usize = 32;
const FILL_OPENED: usize = 64;

pub(crate) const CLOSED: u8 = 1;
const CHANGED: u8 = 2;
/// It holds decoded code or a stuck bit, or is the last.
const SPECIAL: u8 = 4;
/// Some of it lies on that side of the border.
const INSIDE: u8 = 8;
const OUTSIDE: u8 = 16;

/// The marks that an access which should land on one side must avoid.
pub(crate) fn marks_beyond(side: Side) -> u8 {
    match side {
        Side::Inside => OUTSIDE,
        Side::Outside => INSIDE,
        Side::Either => 0,
    }
}

#[derive(Clone, Copy)]
struct StuckBits {
    offset: usize,
    mask: u8,
    value: u8,
}

pub struct Ram {
    contents: Box<Contents>,
    marks: Box<Marks>,
    changed: Vec<u32>,
    /// By line, a bit for each byte that has been decoded.
    code: FxHashMap<u32, u64>,
    /// Decoded code has been overwritten.
    pub(crate) is_code_stale: bool,
    stuck: Option<StuckBits>,
}

fn filled<const LENGTH: usize>(byte: u8) -> Box<[u8; LENGTH]> {
    vec![byte; LENGTH].into_boxed_slice().try_into().expect("the length is the array's")
}

#[inline]
fn offsets(address: u32, length: u32) -> Option<Range<usize>> {
    let start = address.wrapping_sub(RAM_START) as usize;
    let end = start + length as usize;
    (end <= RAM_BYTES as usize).then_some(start..end)
}

/// A bit for each byte in which two lines differ.
fn differing_bytes(left: &Line, right: &Line) -> u64 {
    if left == right {
        return 0;
    }
    (0..LINE).fold(0, |set, index| set | u64::from(left[index] != right[index]) << index)
}

impl Ram {
    /// Pages that are never touched cost nothing.
    pub(crate) fn new() -> Self {
        let mut marks: Box<Marks> = filled(CLOSED);
        marks[LINES] |= SPECIAL;
        let (changed, code) = Default::default();
        Self { contents: filled(0), marks, changed, code, is_code_stale: false, stuck: None }
    }

    #[inline]
    pub fn bytes(&self, address: u32, length: u32) -> Option<&[u8]> {
        Some(&self.contents[offsets(address, length)?])
    }

    pub(crate) fn bytes_from(&self, address: u32) -> Option<&[u8]> {
        self.contents.get(address.wrapping_sub(RAM_START) as usize..RAM_BYTES as usize)
    }

    /// Reads 1 to 8 bytes, zero-extended.
    #[inline(always)]
    pub fn load(&self, address: u32, bytes: u8) -> Option<u64> {
        let word = self.contents[offsets(address, bytes.into())?.start..].first_chunk()?;
        Some(crate::truncate(u64::from_le_bytes(*word), bytes))
    }

    /// Changes nothing unless all the bytes lie in RAM.
    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        let range = offsets(address, bytes.len().try_into().ok()?)?;
        for line in range.start / LINE..range.end.div_ceil(LINE) {
            self.open(line);
            let is_open = |back: usize| self.marks[line.saturating_sub(back)] & CLOSED == 0;
            if is_open(FILL_SEEN)
                && (1..FILL_SEEN).all(is_open)
                && self.marks[line + 1] & CLOSED != 0
            {
                (line + 1..LINES.min(line + FILL_OPENED)).for_each(|ahead| self.open(ahead));
            }
            if self.marks[line] & SPECIAL != 0
                && let Some(code) = self.code.get(&(line as u32))
            {
                let mut decoded = (0..LINE).filter(|index| code >> index & 1 != 0);
                self.is_code_stale |= decoded.any(|index| range.contains(&(line * LINE + index)));
            }
        }
        self.contents[range].copy_from_slice(bytes);
        if let Some(StuckBits { offset, mask, value }) = self.stuck {
            self.contents[offset] = self.contents[offset] & !mask | value;
        }
        Some(())
    }

    fn open(&mut self, line: usize) {
        self.note_change(line as u32);
        self.note_change(line as u32 + 1);
        if (self.marks[line] | self.marks[line + 1]) & SPECIAL == 0 {
            self.marks[line] &= !CLOSED;
        }
    }

    /// Holds one bit at a value, until the machine is made a copy of another.
    pub fn stick(&mut self, address: u32, bit: u8, is_set: bool) -> Option<()> {
        let (offset, mask) = (offsets(address, 1)?.start, 1 << bit);
        self.stuck = Some(StuckBits { offset, mask, value: if is_set { mask } else { 0 } });
        self.make_special(offset / LINE);
        self.write(address, &[self.contents[offset]])
    }

    pub fn stuck_address(&self) -> Option<u32> {
        self.stuck.map(|stuck| RAM_START + stuck.offset as u32)
    }

    fn make_special(&mut self, line: usize) {
        self.marks[line] |= SPECIAL | CLOSED;
        self.marks[line.saturating_sub(1)] |= CLOSED;
    }

    pub(crate) fn note_code(&mut self, addresses: Range<u32>) {
        let Range { start, end } = offsets(addresses.start, addresses.len() as u32).unwrap_or(0..0);
        for line in start / LINE..end.div_ceil(LINE) {
            let (first, last) = (start.max(line * LINE), (end - 1).min(line * LINE + LINE - 1));
            let bytes = u64::MAX << (first % LINE) & u64::MAX >> (LINE - 1 - last % LINE);
            *self.code.entry(line as u32).or_default() |= bytes;
            self.make_special(line);
        }
    }

    pub(crate) fn forget_code(&mut self) {
        for (line, _) in self.code.drain() {
            self.marks[line as usize] &= !SPECIAL;
        }
        if let Some(stuck) = self.stuck {
            self.make_special(stuck.offset / LINE);
        }
        self.is_code_stale = false;
    }

    /// All that is in neither list lies outside.
    pub(crate) fn draw_border(&mut self, inside: &[Range<u32>], neutral: &[Range<u32>]) {
        let clip = |address: u32| address.saturating_sub(RAM_START).min(RAM_BYTES) as usize;
        self.marks.iter_mut().for_each(|marks| *marks |= OUTSIDE);
        for range in inside.iter().chain(neutral) {
            let whole = clip(range.start).div_ceil(LINE)..clip(range.end) / LINE;
            self.marks.get_mut(whole).into_iter().flatten().for_each(|marks| *marks &= !OUTSIDE);
        }
        for range in inside {
            let touched = clip(range.start) / LINE..clip(range.end).div_ceil(LINE);
            self.marks.get_mut(touched).into_iter().flatten().for_each(|marks| *marks |= INSIDE);
        }
    }

    pub(crate) fn note_change(&mut self, line: u32) {
        let marks = &mut self.marks[line as usize];
        if *marks & CHANGED == 0 {
            *marks |= CHANGED;
            self.changed.push(line);
        }
    }

    pub(crate) fn changed_lines(&self) -> &[u32] {
        &self.changed
    }

    pub(crate) fn forget_changes(&mut self) {
        for line in self.changed.drain(..) {
            self.marks[line as usize] = self.marks[line as usize] & !CHANGED | CLOSED;
        }
    }

    pub(crate) fn line(&self, line: u32) -> &Line {
        &self.contents.as_chunks().0[line as usize]
    }

    /// Does not list the line as changed.
    pub(crate) fn replace_line(&mut self, line: u32, contents: &Line) {
        if self.marks[line as usize] & SPECIAL != 0 {
            let code = self.code.get(&line).unwrap_or(&0);
            self.is_code_stale |= differing_bytes(self.line(line), contents) & code != 0;
        }
        self.contents.as_chunks_mut().0[line as usize] = *contents;
    }

    /// Takes back every change, from a RAM that has what this one had before them.
    pub(crate) fn revert_to(&mut self, original: &Self) {
        for index in 0..self.changed.len() {
            self.replace_line(self.changed[index], original.line(self.changed[index]));
        }
        self.forget_changes();
        if let Some(line) = self.stuck.take().map(|stuck| stuck.offset / LINE)
            && !self.code.contains_key(&(line as u32))
        {
            self.marks[line] &= !SPECIAL;
        }
    }

    /// The addresses at which two RAMs differ that were equal before their changes.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u32> + 'a {
        let is_only_theirs = |line: &&u32| self.marks[**line as usize] & CHANGED == 0;
        self.changed.iter().chain(other.changed.iter().filter(is_only_theirs)).flat_map(|&line| {
            let mut bytes = differing_bytes(self.line(line), other.line(line));
            std::iter::from_fn(move || {
                let index = (bytes != 0).then(|| bytes.trailing_zeros())?;
                bytes &= bytes - 1;
                Some(RAM_START + line * LINE as u32 + index)
            })
        })
    }

    #[inline(always)]
    pub(crate) fn parts(&mut self) -> (&mut Contents, &Marks) {
        (&mut self.contents, &self.marks)
    }
}

/// Serves one instruction, and refuses whatever needs more than a move.
pub(crate) struct QuickBus<'a, const LOGS: bool> {
    pub contents: &'a mut Contents,
    pub marks: &'a Marks,
    pub avoids: u8,
    pub access: Option<Access>,
}

impl<const LOGS: bool> QuickBus<'_, LOGS> {
    #[inline(always)]
    fn place(&mut self, address: u32, bytes: u8, stored: Option<u64>) -> Option<&mut [u8]> {
        let offset = address.wrapping_sub(RAM_START) as usize;
        if offset > RAM_BYTES as usize - 8 || self.marks[offset / LINE] & self.avoids != 0 {
            std::hint::cold_path();
            return None;
        }
        if LOGS {
            self.access = Some(Access::new(address, bytes, stored));
        }
        Some(&mut self.contents[offset..offset + usize::from(bytes)])
    }
}

impl<const LOGS: bool> Bus for QuickBus<'_, LOGS> {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    #[inline(always)]
    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        let mut word = [0; 8];
        word[..bytes.into()].copy_from_slice(self.place(address, bytes, None)?);
        Some(u64::from_le_bytes(word))
    }

    #[inline(always)]
    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        let place = self.place(address, bytes, Some(value))?;
        place.copy_from_slice(&value.to_le_bytes()[..bytes.into()]);
        Some(())
    }
}
