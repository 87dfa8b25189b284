//! Leaves out the widest gaps between addresses, and gives each region between them its own scale.

use super::{Picture, Row, blank_row, merge_row};
use std::cmp::Reverse;

const MOST_REGIONS: usize = 8;
const SMALLEST_GAP_BYTES: u64 = 4096;
/// In pixels.
const LEAST_HEIGHT: u32 = 36;
const SHARED_HEIGHT: f64 = 440.0;

pub struct Region {
    pub first_address: u64,
    pub last_address: u64,
    pub height: u32,
    /// From the lowest address up, and at most one for each pixel.
    pub rows: Vec<Row>,
}

/// From the lowest address up.
pub fn of(picture: &Picture) -> Vec<Region> {
    let mut keys: Vec<u64> = picture.rows.keys().copied().collect();
    keys.sort_unstable();
    let gap_before = |index: usize| keys[index] - keys[index - 1] - 1;
    let mut by_gap: Vec<usize> = (1..keys.len()).collect();
    by_gap.sort_by_key(|&index| Reverse(gap_before(index)));
    let mut cuts = vec![0, keys.len()];
    for index in by_gap {
        let place = cuts.partition_point(|&cut| cut < index);
        let around = keys[cuts[place] - 1] - keys[cuts[place - 1]];
        let gap = gap_before(index);
        // A gap that takes little of its region is worth less than one scale for all of it.
        let is_wide = gap > around / 4 && gap >= 16.max(SMALLEST_GAP_BYTES >> picture.row_bits);
        if is_wide && cuts.len() <= MOST_REGIONS {
            cuts.insert(place, index);
        }
    }
    let parts: Vec<&[u64]> =
        cuts.windows(2).map(|cut| &keys[cut[0]..cut[1]]).filter(|it| !it.is_empty()).collect();
    let weight = |keys: &[u64]| (keys.len() as f64).sqrt();
    let total: f64 = parts.iter().copied().map(weight).sum();
    let height = |keys| LEAST_HEIGHT + (SHARED_HEIGHT * weight(keys) / total) as u32;
    parts.iter().map(|keys| region(picture, keys, height(keys))).collect()
}

fn region(picture: &Picture, keys: &[u64], height: u32) -> Region {
    let (first, last) = (keys[0], keys[keys.len() - 1]);
    let keys_per_row = (last - first) / u64::from(height) + 1;
    let place = |key: u64| ((key - first) / keys_per_row) as usize;
    let mut rows = vec![blank_row(); place(last) + 1];
    keys.iter().for_each(|key| merge_row(&mut rows[place(*key)], &picture.rows[key]));
    Region {
        first_address: first << picture.row_bits,
        last_address: last << picture.row_bits | ((1 << picture.row_bits) - 1),
        height,
        rows,
    }
}
