//! The working set, and the histogram of reuse distances.
//!
//! An access that straddles two blocks is a use of each.

use crate::Access;
use crate::reuse::{Distances, FIRST_USE, Reuse};
use serde::Serialize;

/// Just what a hash table of 136 MiB holds.
const MOST_EXACT_BLOCKS: usize = 7_000_000;
/// In accesses. Each is a multiple of the one before.
const WINDOWS: [u64; 4] = [1_000, 100_000, 10_000_000, 1_000_000_000];

/// The working set of each run of `accesses` accesses, in blocks. An unfinished run is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WorkingSet {
    pub accesses: u64,
    pub mean_blocks: u64,
    pub most_blocks: u64,
}

/// The uses whose distance is below this, and not below the previous bucket's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bucket {
    pub below: u64,
    pub uses: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub block_bytes: u64,
    /// How many different ones were touched, and so the number of first uses.
    pub blocks: u64,
    pub working_sets: Vec<WorkingSet>,
    pub reuse_distances: Vec<Bucket>,
    /// If it is above 1, all beyond `exact_below` blocks is estimated from one block in so many.
    pub sampling: u64,
    pub exact_below: u64,
}

#[derive(Clone, Copy, Default)]
struct Window {
    blocks: u64,
    total: u64,
    most: u64,
}

pub struct Locality {
    block_bits: u32,
    cache_blocks: u64,
    distances: Distances,
    accesses: u64,
    first_uses: u64,
    /// By the number of bits in the distance.
    histogram: [u64; 65],
    windows: [Window; WINDOWS.len()],
}

impl Locality {
    /// A block's size is a power of two.
    pub fn new(block_bytes: u64, cache_bytes: u64) -> Self {
        Self {
            block_bits: block_bytes.trailing_zeros(),
            cache_blocks: cache_bytes / block_bytes,
            distances: Distances::new(MOST_EXACT_BLOCKS),
            accesses: 0,
            first_uses: 0,
            histogram: [0; 65],
            windows: Default::default(),
        }
    }

    /// Returns its misses in a fully associative cache that drops the least recently used block.
    #[inline]
    pub fn add(&mut self, access: &Access) -> u64 {
        let last = access.address.saturating_add(u64::from(access.size) - 1) >> self.block_bits;
        let mut block = access.address >> self.block_bits;
        let mut misses = self.touch(block);
        while block != last {
            block += 1;
            misses += self.touch(block);
        }
        self.accesses += 1;
        if self.accesses.is_multiple_of(WINDOWS[0]) {
            self.close_windows();
        }
        misses
    }

    #[inline]
    fn touch(&mut self, block: u64) -> u64 {
        let Reuse { at_least, distance, weight } = self.distances.touch(block);
        let beyond =
            |blocks| if at_least >= blocks { 1 } else { u64::from(distance >= blocks) * weight };
        match distance {
            FIRST_USE => self.first_uses += weight,
            _ => self.histogram[(u64::BITS - distance.leading_zeros()) as usize] += weight,
        }
        // A window's blocks are the latest ones, so a block is new to it if it lies beyond them.
        for window in &mut self.windows {
            window.blocks += beyond(window.blocks);
        }
        beyond(self.cache_blocks)
    }

    fn close_windows(&mut self) {
        for (window, length) in self.windows.iter_mut().zip(WINDOWS) {
            if self.accesses.is_multiple_of(length) {
                let Window { blocks, total, most } = *window;
                *window = Window { blocks: 0, total: total + blocks, most: most.max(blocks) };
            }
        }
    }

    pub fn report(&self) -> Report {
        let working_set = |(window, accesses): (&Window, u64)| {
            let runs = self.accesses / accesses;
            let mean_blocks = (window.total + runs / 2).checked_div(runs)?;
            Some(WorkingSet { accesses, mean_blocks, most_blocks: window.most })
        };
        let used = self.histogram.iter().rposition(|&uses| uses > 0).map_or(0, |last| last + 1);
        let bucket = |(bits, &uses)| Bucket { below: 2u64.saturating_pow(bits), uses };
        Report {
            block_bytes: 1 << self.block_bits,
            blocks: self.first_uses,
            working_sets: self.windows.iter().zip(WINDOWS).filter_map(working_set).collect(),
            reuse_distances: (0..).zip(&self.histogram[..used]).map(bucket).collect(),
            sampling: self.distances.sampling(),
            exact_below: self.distances.horizon(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    fn load(address: u64, size: u8) -> Access {
        Access { address, value: 0, context: 0, site: 0, size, is_store: false }
    }

    #[test]
    fn working_sets_are_the_different_blocks_of_each_run() {
        let mut random = fastrand::Rng::with_seed(2);
        let accesses: Vec<_> = (1..250_000).map(|end| load(random.u64(..end), 8)).collect();
        let mut locality = Locality::new(64, 1024);
        accesses.iter().for_each(|access| _ = locality.add(access));
        let count = |run: &[Access]| {
            let ends = run.iter().flat_map(|access| [access.address, access.address + 7]);
            ends.map(|address| address / 64).collect::<HashSet<_>>().len() as u64
        };
        let expected = [1_000, 100_000].map(|length| {
            let counts: Vec<u64> = accesses.chunks_exact(length).map(count).collect();
            WorkingSet {
                accesses: length as u64,
                mean_blocks: (counts.iter().sum::<u64>() as f64 / counts.len() as f64).round() as _,
                most_blocks: counts.into_iter().max().unwrap(),
            }
        });
        assert_eq!(locality.report().working_sets, expected);
        assert_eq!(locality.report().blocks, count(&accesses));
    }

    #[test]
    fn a_cycle_misses_always_once_it_outgrows_the_cache() {
        for (blocks, expected) in [(16, 16), (17, 170)] {
            let mut locality = Locality::new(64, 16 * 64);
            let misses = (0..10 * blocks).map(|step| locality.add(&load(step % blocks * 64, 4)));
            assert_eq!(misses.sum::<u64>(), expected);
            let last = Bucket { below: blocks.next_power_of_two(), uses: 9 * blocks };
            assert_eq!(locality.report().reuse_distances.last(), Some(&last));
        }
    }

    #[test]
    fn an_access_at_the_last_address_does_not_wrap() {
        assert_eq!(Locality::new(1, 64).add(&load(u64::MAX - 1, 8)), 2);
    }
}
