//! Reuse distance: how many other blocks were touched since a block's last use.
//!
//! Each block marks the time slot of its last use, so its distance is the number of later marks.
//! That is exact, and takes memory for each block. Past a limit, only the most recent blocks are
//! followed exactly, and a sample of all, chosen by a hash, stands for the longer distances.

use rustc_hash::FxHashMap;

/// The distance of a block's first use.
pub const FIRST_USE: u64 = u64::MAX;
/// Each count covers so many of those on the level below.
const FAN_OUT: usize = 16;
/// Zeros, and then as many all-ones words.
const LATER: [u32; 2 * FAN_OUT] = {
    let (mut masks, mut place) = ([0; 2 * FAN_OUT], FAN_OUT);
    while place < masks.len() {
        (masks[place], place) = (u32::MAX, place + 1);
    }
    masks
};
const FEWEST_SLOTS: usize = 1 << 16;

#[derive(Clone, Default)]
struct Stack {
    slots: FxHashMap<u64, u32>,
    /// A bit for each slot.
    marks: Vec<u64>,
    /// How many marks each word has, then each group of words, and so on.
    counts: Vec<Vec<u32>>,
    next: usize,
}

impl Stack {
    fn touch(&mut self, block: u64) -> u64 {
        if self.next == 64 * self.marks.len() {
            self.renumber(usize::MAX, |_| true);
        }
        let now = self.next;
        let before = self.slots.insert(block, now as u32).map(|slot| slot as usize);
        self.next += 1;
        let distance = before.map_or(FIRST_USE, |slot| self.marks_after(slot, now));
        self.marks[now / 64] |= 1 << (now % 64);
        let mut from = before.map(|slot| slot / 64);
        if let Some(slot) = before {
            self.marks[slot / 64] &= !(1 << (slot % 64));
        }
        let mut to = now / 64;
        for counts in &mut self.counts {
            match from {
                Some(from) if from == to => break,
                Some(from) => counts[from] -= 1,
                None => {}
            }
            counts[to] += 1;
            (from, to) = (from.map(|from| from / FAN_OUT), to / FAN_OUT);
        }
        distance
    }

    /// No slot after `last` is marked.
    fn marks_after(&self, slot: usize, last: usize) -> u64 {
        let (mut index, mut last) = (slot / 64, last / 64);
        let mut total = (self.marks[index] >> (slot % 64) >> 1).count_ones();
        for counts in &self.counts {
            if index == last {
                break;
            }
            // All of the group and a mask, which is faster than a loop of unpredictable length.
            let (group, place) =
                (&counts.as_chunks::<FAN_OUT>().0[index / FAN_OUT], index % FAN_OUT);
            let masks = &LATER[FAN_OUT - 1 - place..][..FAN_OUT];
            total += group.iter().zip(masks).map(|(count, mask)| count & mask).sum::<u32>();
            (index, last) = (index / FAN_OUT, last / FAN_OUT);
        }
        total.into()
    }

    /// Keeps the latest `most` of the wanted blocks, and closes the gaps between their slots.
    #[cold]
    fn renumber(&mut self, most: usize, is_wanted: impl Fn(u64) -> bool) {
        let mut is_thinned = false;
        for (_, slot) in self.slots.iter().filter(|(block, _)| !is_wanted(**block)) {
            self.marks[*slot as usize / 64] &= !(1 << (slot % 64));
            is_thinned = true;
        }
        let mut total = 0;
        let running = |word: &u64| {
            total += word.count_ones();
            total - word.count_ones()
        };
        let before: Vec<u32> = self.marks.iter().map(running).collect();
        let rank = |slot: u32| {
            let word = slot as usize / 64;
            before[word] + (self.marks[word] & ((1 << (slot % 64)) - 1)).count_ones()
        };
        let dropped = (total as usize).saturating_sub(most) as u32;
        if is_thinned || dropped > 0 {
            // A new table, since removals leave marks that would make the old one grow.
            let wanted = self.slots.iter().filter(|(block, _)| is_wanted(**block));
            self.slots = wanted
                .filter_map(|(block, slot)| Some((*block, rank(*slot).checked_sub(dropped)?)))
                .collect();
        } else {
            self.slots.values_mut().for_each(|slot| *slot = rank(*slot));
        }

        self.next = self.slots.len();
        self.marks = vec![u64::MAX; self.next / 64];
        self.marks.push((1 << (self.next % 64)) - 1);
        self.marks.resize(FEWEST_SLOTS.max(4 * self.next) / 64, 0);
        self.counts.clear();
        let mut level: Vec<u32> = self.marks.iter().map(|word| word.count_ones()).collect();
        while level.len() > 1 {
            level.resize(level.len().next_multiple_of(FAN_OUT), 0);
            let above = level.chunks(FAN_OUT).map(|group| group.iter().sum()).collect();
            self.counts.push(std::mem::replace(&mut level, above));
        }
    }
}

/// What is known of one use's distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reuse {
    /// Certain.
    pub at_least: u64,
    /// An estimate, unless it equals `at_least`.
    pub distance: u64,
    /// How many uses it stands for: none if it is outside the sample.
    pub weight: u64,
}

pub struct Distances {
    most_blocks: usize,
    recent: Stack,
    /// With the number of low bits that are zero in its blocks' hashes.
    sample: Option<(Stack, u32)>,
    latest: Option<u64>,
}

fn is_sampled(block: u64, zeros: u32) -> bool {
    // SplitMix64's finaliser: blocks a fixed stride apart must be sampled independently.
    let mix = |word: u64, shift: u32, factor: u64| (word ^ word >> shift).wrapping_mul(factor);
    let hash = mix(mix(block, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
    (hash ^ hash >> 31).trailing_zeros() >= zeros
}

impl Distances {
    /// It is exact up to so many different blocks.
    pub fn new(most_blocks: usize) -> Self {
        Self { most_blocks, recent: Stack::default(), sample: None, latest: None }
    }

    /// Distances below this stay exact.
    pub fn horizon(&self) -> u64 {
        (self.most_blocks as u64 / 128).next_power_of_two()
    }

    /// One block in so many is in the sample.
    pub fn sampling(&self) -> u64 {
        self.sample.as_ref().map_or(1, |(_, zeros)| 1 << zeros)
    }

    #[inline]
    pub fn touch(&mut self, block: u64) -> Reuse {
        let exact = |distance| Reuse { at_least: distance, distance, weight: 1 };
        if self.latest.replace(block) == Some(block) {
            return exact(0);
        }
        let (near, horizon) = (self.recent.touch(block), self.horizon());
        let Some((sample, zeros)) = &mut self.sample else {
            if self.recent.slots.len() > self.most_blocks {
                self.begin_sampling();
            }
            return exact(near);
        };
        let weight = 1 << *zeros;
        let far = is_sampled(block, *zeros).then(|| sample.touch(block).saturating_mul(weight));
        if sample.slots.len() > self.most_blocks {
            *zeros += 1;
            sample.renumber(usize::MAX, |block| is_sampled(block, *zeros));
        }
        if self.recent.slots.len() as u64 > 3 * horizon {
            self.recent.renumber(horizon as usize, |_| true);
        }
        match far {
            _ if near < horizon => exact(near),
            Some(far) => Reuse { at_least: horizon, distance: far.max(horizon), weight },
            None => Reuse { at_least: horizon, distance: horizon, weight: 0 },
        }
    }

    #[cold]
    fn begin_sampling(&mut self) {
        let mut sample = self.recent.clone();
        self.recent.renumber(self.horizon() as usize, |_| true);
        sample.renumber(usize::MAX, |block| is_sampled(block, 1));
        self.sample = Some((sample, 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks from ranges of many sizes.
    fn blocks(count: usize, most_bits: u32) -> impl Iterator<Item = u64> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..count).map(move |_| {
            let bits = random.u32(..=most_bits);
            64 * random.u64(..1 << bits)
        })
    }

    #[test]
    fn distances_are_the_places_in_a_list_by_last_use() {
        let (mut distances, mut list) = (Distances::new(1 << 20), Vec::new());
        for block in blocks(300_000, 12) {
            let place = list.iter().rev().position(|&other| other == block);
            place.map(|place| list.remove(list.len() - 1 - place));
            list.push(block);
            let distance = place.map_or(FIRST_USE, |place| place as u64);
            assert_eq!(distances.touch(block), Reuse { at_least: distance, distance, weight: 1 });
        }
    }

    #[test]
    fn a_sample_keeps_near_distances_exact_and_far_ones_close() {
        let (mut exact, mut sampled) = (Distances::new(1 << 20), Distances::new(1 << 14));
        let limits = [1 << 10, 1 << 13, 1 << 16, FIRST_USE];
        let mut beyond = [(0, 0); 4];
        for block in
            blocks(1_000_000, 20).map(|block| if block < 1 << 16 { block % 4096 } else { block })
        {
            let (truth, estimate) = (exact.touch(block).distance, sampled.touch(block));
            assert!(estimate.at_least <= truth);
            assert!(truth >= sampled.horizon() || estimate.distance == truth);
            for (limit, (true_count, estimated)) in limits.iter().zip(&mut beyond) {
                *true_count += u64::from(truth >= *limit);
                *estimated += u64::from(estimate.distance >= *limit) * estimate.weight;
            }
        }
        assert!(sampled.sampling() >= 8);
        assert!(sampled.sample.is_some_and(|(sample, _)| sample.slots.len() <= 1 << 14));
        for (truth, estimate) in beyond {
            assert!(truth.abs_diff(estimate) * 20 < truth, "{estimate} for {truth}");
        }
    }
}
