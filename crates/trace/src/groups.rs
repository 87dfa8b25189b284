//! Counts of accesses, by whatever they are grouped under.

use crate::Access;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::hash::Hash;
use std::ops::AddAssign;

/// More than any program has sites. Only contexts can come without end.
const MOST_GROUPS: usize = 1_500_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub loads: u64,
    pub stores: u64,
    pub bytes: u64,
    pub misses: u64,
}

impl Counts {
    pub fn of(access: &Access, misses: u64) -> Self {
        let stores = access.is_store.into();
        Self { loads: 1 - stores, stores, bytes: access.size.into(), misses }
    }

    pub fn accesses(&self) -> u64 {
        self.loads + self.stores
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.bytes += other.bytes;
        self.misses += other.misses;
    }
}

/// When it is full it forgets the colder half, whose counts begin again if they come back.
pub struct Groups<Key> {
    most: usize,
    pub counts: FxHashMap<Key, Counts>,
    pub forgotten: Counts,
}

impl<Key> Default for Groups<Key> {
    fn default() -> Self {
        Self { most: MOST_GROUPS, counts: FxHashMap::default(), forgotten: Counts::default() }
    }
}

impl<Key: Eq + Hash> Groups<Key> {
    #[inline]
    pub fn add(&mut self, key: Key, counts: Counts) {
        *self.counts.entry(key).or_default() += counts;
        if self.counts.len() > self.most {
            self.forget_colder_half();
        }
    }

    #[cold]
    fn forget_colder_half(&mut self) {
        let mut all: Vec<_> = self.counts.drain().collect();
        let (colder, _, _) = all.select_nth_unstable_by_key(self.most / 2, |(_, it)| it.accesses());
        colder.iter().for_each(|(_, counts)| self.forgotten += *counts);
        self.counts.extend(all.drain(self.most / 2..));
    }

    pub fn total(&self) -> Counts {
        let mut total = self.forgotten;
        self.counts.values().for_each(|counts| total += *counts);
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_cold_groups_leave_a_hot_one_and_the_total_exact() {
        let mut groups = Groups { most: 100, ..Groups::default() };
        let one = Counts { loads: 1, ..Counts::default() };
        (1..=10_000).flat_map(|cold| [0, cold]).for_each(|key| groups.add(key, one));
        assert!(groups.counts.len() <= 100);
        assert_eq!((groups.counts[&0].loads, groups.total().loads), (10_000, 20_000));
    }
}
