//! What a register or a word holds in many runs at once, as far as it is not the golden run's value.

use crate::Table;
use memloom_sim::RAM_START;

/// The lanes that are computed together, by the host's vector instructions.
pub(super) const PACK: usize = 16;

pub(super) trait Word: Copy + Default + Eq + Into<u64> {
    fn cut(value: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn cut(value: u64) -> Self {
        value as u32
    }
}

impl Word for u64 {
    #[inline(always)]
    fn cut(value: u64) -> Self {
        value
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pack<W> {
    values: [W; PACK],
    number: usize,
}

/// For each pack, all ones in each lane that has a run. Any other may hold anything.
pub(super) type Occupied<W> = [[W; PACK]];

/// The packs in order. One that is missing has the golden value in every lane.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a, W> {
    pub packs: &'a [Pack<W>],
    pub golden: W,
}

impl<W: Word> Pack<W> {
    #[inline(always)]
    pub fn differs(&self, golden: W, occupied: &Occupied<W>) -> bool {
        let lanes = self.values.iter().zip(&occupied[self.number]);
        let add = |sum: W, (&value, &mask): (&W, &W)| {
            W::cut(sum.into() | (value.into() ^ golden.into()) & mask.into())
        };
        lanes.fold(W::default(), add) != W::default()
    }
}

impl<'a, W: Word> Lanes<'a, W> {
    pub const NONE: &'a [Pack<W>] = &[];

    pub fn pack(self, number: usize) -> Option<&'a [W; PACK]> {
        let index = self.packs.binary_search_by_key(&number, |pack| pack.number).ok()?;
        Some(&self.packs[index].values)
    }

    pub fn get(self, lane: usize) -> W {
        self.pack(lane / PACK).map_or(self.golden, |values| values[lane % PACK])
    }

    /// The lanes that differ, with their values.
    pub fn differing(self, occupied: &Occupied<W>) -> impl Iterator<Item = (usize, W)> {
        let all = self.packs.iter().flat_map(|pack| (PACK * pack.number..).zip(pack.values));
        all.filter(move |&(lane, value)| {
            value != self.golden && occupied[lane / PACK][lane % PACK] != W::default()
        })
    }

    /// Sets in each lane's sum the bits in which it differs.
    pub fn add_differences(self, sums: &mut [[W; PACK]]) {
        for pack in self.packs {
            for (sum, &value) in sums[pack.number].iter_mut().zip(&pack.values) {
                *sum = W::cut((*sum).into() | value.into() ^ self.golden.into());
            }
        }
    }

    /// Takes the first pack if it has that number.
    #[inline(always)]
    fn take<'b>(&mut self, number: usize, otherwise: &'b [W; PACK]) -> &'b [W; PACK]
    where
        'a: 'b,
    {
        match self.packs {
            [first, rest @ ..] if first.number == number => {
                self.packs = rest;
                &first.values
            }
            _ => otherwise,
        }
    }

    /// Computes each lane from the two operands' into `result`, and returns the golden result.
    #[inline(always)]
    pub fn combine(
        mut self,
        mut other: Self,
        occupied: &Occupied<W>,
        result: &mut Vec<Pack<W>>,
        compute: impl Fn(u64, u64) -> u64,
    ) -> W {
        let compute = |left: W, right: W| W::cut(compute(left.into(), right.into()));
        let golden = compute(self.golden, other.golden);
        let same = ([self.golden; PACK], [other.golden; PACK]);
        let first = |lanes: Self| lanes.packs.first().map_or(usize::MAX, |pack| pack.number);
        result.clear();
        while let number @ ..usize::MAX = first(self).min(first(other)) {
            let (left, right) = (self.take(number, &same.0), other.take(number, &same.1));
            let mut pack = Pack { values: *left, number };
            for (value, &right) in pack.values.iter_mut().zip(right) {
                *value = compute(*value, right);
            }
            if pack.differs(golden, occupied) {
                result.push(pack);
            }
        }
        golden
    }
}

pub(super) fn set_lane<W: Word>(packs: &mut Vec<Pack<W>>, golden: W, lane: usize, value: W) {
    let number = lane / PACK;
    let index = match packs.binary_search_by_key(&number, |pack| pack.number) {
        Ok(index) => index,
        Err(_) if value == golden => return,
        Err(index) => {
            packs.insert(index, Pack { values: [golden; PACK], number });
            index
        }
    };
    packs[index].values[lane % PACK] = value;
}

/// The words of RAM in which some lane differs, by aligned address.
#[derive(Default)]
pub(super) struct Words<W> {
    /// For each word, one more than its index in `all`.
    indices: Table<u32>,
    all: Vec<(u32, Vec<Pack<W>>)>,
}

impl<W: Word> Words<W> {
    #[inline(always)]
    fn key(address: u32) -> u32 {
        (address - RAM_START) / size_of::<W>() as u32
    }

    #[inline(always)]
    pub fn get(&self, address: u32) -> &[Pack<W>] {
        match self.indices.get(Self::key(address)) {
            0 => &[],
            index => &self.all[index as usize - 1].1,
        }
    }

    #[inline]
    pub fn at(&mut self, address: u32) -> &mut Vec<Pack<W>> {
        let index = self.indices.at(Self::key(address));
        if *index == 0 {
            self.all.push((address, Vec::new()));
            *index = self.all.len() as u32;
        }
        &mut self.all[*index as usize - 1].1
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &[Pack<W>])> {
        self.all.iter().map(|(address, packs)| (*address, &packs[..]))
    }

    /// Drops the words that `edit` leaves without a pack.
    pub fn edit_all(&mut self, mut edit: impl FnMut(u32, &mut Vec<Pack<W>>)) {
        let mut kept = 0;
        self.all.retain_mut(|(address, packs)| {
            edit(*address, packs);
            kept += u32::from(!packs.is_empty());
            *self.indices.at(Self::key(*address)) = if packs.is_empty() { 0 } else { kept };
            !packs.is_empty()
        });
    }
}
