//! What the image's own codec does with some words: the measure of everything else.

use crate::Error;
use crate::access::{Span, is_load, low_bytes, width};
use crate::memory_map::Window;
use crate::sandbox::{Cells, Sandbox};
use fastrand::Rng;
use memloom_riscv::Op;

/// Each specimen has another bit of every byte flipped, so between them they try all bits.
const SPECIMENS: u32 = 8;
const SEED: u64 = 0x5eed;
const SIGN_BITS: u64 = 0x8080_8080_8080_8080;

/// A codeword with bits flipped in one byte of either cell or of both, and the codec's opinion.
pub(crate) struct Corruption {
    pub byte: u32,
    pub is_single: bool,
    pub cells: Cells,
    pub decoded: Option<u64>,
}

/// Protected memory to try things on.
pub(crate) struct Specimen {
    pub number: u32,
    pub span: Span,
    pub value: u64,
    pub cells: Cells,
    pub corruptions: Vec<Corruption>,
}

impl Specimen {
    fn several(sandbox: &mut Sandbox<'_>, places: &[u32], bytes: u32) -> Result<Vec<Self>, Error> {
        let mut random = Rng::with_seed(SEED);
        let specimen = |(&place, number): (&u32, u32)| {
            // Every part of a word is tried with either sign.
            let signs = if number.count_ones() % 2 == 0 { SIGN_BITS } else { 0 };
            let span = Span::around(sandbox.map.xlen, place, bytes);
            let value = (random.u64(..) & !SIGN_BITS | signs) & low_bytes(span.bytes);
            Self::new(sandbox, number, span, value)
        };
        places.iter().zip(0..).map(specimen).collect()
    }

    /// Specimens for an access whose address is fixed.
    pub fn all_at(sandbox: &mut Sandbox<'_>, address: u32, bytes: u32) -> Result<Vec<Self>, Error> {
        Self::several(sandbox, &[address; SPECIMENS as usize], bytes)
    }

    /// Specimens all over the variables, from their first word to the last that a range check must
    /// accept, and then at the two ends of the constants.
    fn spread(sandbox: &mut Sandbox<'_>, bytes: u32) -> Result<Vec<Self>, Error> {
        let (map, mut random) = (sandbox.map, Rng::with_seed(SEED));
        let ends = |window: Window| [window.start, window.start + map.distance - bytes];
        let mut places = ends(map.variables).to_vec();
        let in_use = map.variables.start..map.variables.end;
        places.extend((2..SPECIMENS).map(|_| random.u32(in_use.clone()) & !(bytes - 1)));
        places.extend(map.constants.into_iter().flat_map(ends));
        Self::several(sandbox, &places, bytes)
    }

    fn new(sandbox: &mut Sandbox<'_>, number: u32, span: Span, value: u64) -> Result<Self, Error> {
        let cells = sandbox.encode(value, span)?;
        if sandbox.decode(cells, span)? != Some(value) {
            let word = span.address;
            let message =
                format!("ml_decode does not undo ml_encode for {value:#x} at {word:#010x}");
            return Err(Error::Codec(message));
        }
        let mut corruptions = Vec::new();
        for byte in 0..span.bytes {
            let [bit, other] = [number, number + 3].map(|bit| 1u64 << (8 * byte + bit % 8));
            // A codec that repairs single flips only shows its failure path for double ones.
            for flips in [[bit, 0], [0, bit], [bit | other, 0], [other, bit]] {
                let cells = [cells[0] ^ flips[0], cells[1] ^ flips[1]];
                let is_single = flips[0] | flips[1] == bit;
                let decoded = sandbox.decode(cells, span)?;
                corruptions.push(Corruption { byte, is_single, cells, decoded });
            }
        }
        Ok(Self { number, span, value, cells, corruptions })
    }

    /// Where to make an access of this many bytes, so that the specimens try every aligned place.
    pub fn address(&self, bytes: u32) -> u32 {
        self.span.address + self.number * bytes % self.span.bytes
    }
}

pub(crate) struct Reference {
    words: Vec<Specimen>,
    /// Of two words each, if the program has accesses that wide.
    pairs: Vec<Specimen>,
    /// Whether a value has several codewords, so that only decoding can tell a right one.
    pub has_state: bool,
    /// Whether two stores of one value always leave different cells.
    pub never_repeats: bool,
}

impl Reference {
    /// `operations` are those of the program's accesses.
    pub fn new(sandbox: &mut Sandbox<'_>, operations: &[Op]) -> Result<Self, Error> {
        let word_bytes = sandbox.map.word_bytes();
        let words = Specimen::spread(sandbox, word_bytes)?;
        let pairs = match operations.iter().filter_map(|&op| width(op)).max() {
            Some(widest) if widest > word_bytes => Specimen::spread(sandbox, widest)?,
            _ => Vec::new(),
        };
        sandbox.reset();
        let mut changes = 0;
        for &Specimen { value, span, .. } in &words {
            changes += usize::from(sandbox.encode(value, span)? != sandbox.encode(value, span)?);
        }
        let has_state = changes != 0 || sandbox.wrote_runtime_data;
        Ok(Self { never_repeats: changes == words.len(), words, pairs, has_state })
    }

    /// Only loads are tried on constants.
    pub fn specimens(&self, op: Op) -> &[Specimen] {
        let is_wide = width(op).is_some_and(|bytes| bytes > self.words[0].span.bytes);
        let all = if is_wide { &self.pairs } else { &self.words };
        if is_load(op) { all } else { &all[..all.len().min(SPECIMENS as usize)] }
    }

    /// Whether reading a first cell by itself gives the value.
    pub fn keeps_value_in_first_cell(&self) -> bool {
        self.words.iter().all(|specimen| specimen.cells[0] == specimen.value)
    }

    /// The value of which `cells` are a codeword. Cells that need a repair are not one.
    pub fn value_of(
        &self,
        sandbox: &mut Sandbox<'_>,
        cells: Cells,
        span: Span,
    ) -> Result<Option<u64>, Error> {
        sandbox.has_repaired = false;
        let Some(value) = sandbox.decode(cells, span)?.filter(|_| !sandbox.has_repaired) else {
            return Ok(None);
        };
        Ok((self.has_state || sandbox.encode(value, span)? == cells).then_some(value))
    }

    /// Whether `cells` are a codeword of `value`.
    pub fn holds(
        &self,
        sandbox: &mut Sandbox<'_>,
        cells: Cells,
        span: Span,
        value: u64,
    ) -> Result<bool, Error> {
        if self.has_state {
            Ok(self.value_of(sandbox, cells, span)? == Some(value))
        } else {
            Ok(sandbox.encode(value, span)? == cells)
        }
    }
}
