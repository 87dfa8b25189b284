//! The inner layer of the format: one stream of records.
//!
//! The recorder predicts each access's site and address from the earlier ones, and writes only
//! which prediction held. This keeps the same state, and so can make the same predictions.

use crate::bits::Bits;
use crate::{Access, Recording, Site, Source};
use memloom_records::Origin;
use rustc_hash::FxHashMap;

const MOST_ENTRIES: usize = 1 << 20;
const TEXT_BITS: u32 = 8;
const CONTEXT_BITS: u32 = 10;
const LENGTH_BITS: u32 = 10;

/// Every lane describes its sites afresh, and this gives equal ones one number.
#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    numbers: FxHashMap<Site, u32>,
}

impl Sites {
    fn number(&mut self, site: Site) -> u32 {
        *self.numbers.entry(site).or_insert_with_key(|site| {
            self.all.push(site.clone());
            self.all.len() as u32 - 1
        })
    }
}

/// What is known of one site's accesses of one size.
#[derive(Clone, Copy, Default)]
struct Entry {
    address: u64,
    stride: u64,
    offset: u64,
    value: u64,
    successors: [u32; 2],
    site: u32,
    size: u8,
    is_store: bool,
}

pub struct Lane {
    /// The first stands for no site.
    entries: Vec<Entry>,
    previous: u32,
    address: u64,
    context: u64,
    texts: FxHashMap<u64, String>,
    contexts: FxHashMap<u64, u64>,
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            entries: vec![Entry::default()],
            previous: 0,
            address: 0,
            context: 0,
            texts: FxHashMap::default(),
            contexts: FxHashMap::default(),
        }
    }
}

impl Lane {
    /// Reads one record, which need not be an access.
    #[inline]
    pub fn record(
        &mut self,
        bits: &mut Bits,
        recording: &Recording,
        sites: &mut Sites,
    ) -> Result<Option<Access>, &'static str> {
        let codes = bits.take(4);
        let last = self.entries.len() as u32 - 1;
        let successors = &mut self.entries[self.previous as usize].successors;
        let number = match codes & 3 {
            0 => successors[0],
            3 => return self.escape(codes >> 2, bits, sites).map(|()| None),
            code => {
                let width = u32::BITS - last.leading_zeros();
                let number = if code == 1 { successors[1] } else { bits.take(width) as u32 };
                *successors = [number, successors[0]];
                number
            }
        };
        let entry = self.entries.get_mut(number as usize).filter(|_| number != 0);
        let entry = entry.ok_or("an access has a site that was never described")?;
        let address = match codes >> 2 {
            0 => entry.address.wrapping_add(entry.stride),
            1 => self.address.wrapping_add(entry.offset),
            2 => entry.address,
            _ => {
                let zigzag = bits.number();
                entry.address.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg())
            }
        } & u64::MAX >> (64 - recording.address_bits);
        entry.stride = address.wrapping_sub(entry.address);
        entry.offset = address.wrapping_sub(self.address);
        (entry.address, self.address, self.previous) = (address, address, number);
        if recording.has_values {
            entry.value ^= bits.number();
        }
        let Entry { value, site, size, is_store, .. } = *entry;
        Ok(Some(Access { address, value, context: self.context, site, size, is_store }))
    }

    fn escape(&mut self, code: u64, bits: &mut Bits, all: &mut Sites) -> Result<(), &'static str> {
        match code {
            0 => self.describe_site(bits, all)?,
            1 => {
                let (is_new, place) = (bits.take(1) == 1, bits.take(CONTEXT_BITS));
                let context = self.contexts.entry(place).or_default();
                if is_new {
                    *context = bits.number();
                }
                self.context = *context;
            }
            2 => *self = Self::default(),
            _ => return Err("a record's kind is unknown"),
        }
        Ok(())
    }

    #[cold]
    fn describe_site(&mut self, bits: &mut Bits, sites: &mut Sites) -> Result<(), &'static str> {
        if self.entries.len() == MOST_ENTRIES {
            return Err("a thread has more sites than the format allows");
        }
        let (id, size, flags) = (bits.take(64), bits.take(3) as u8 + 1, bits.take(8) as u8);
        let origin = Origin::numbered(bits.take(8) as u8).ok_or("a site's origin is unknown")?;
        let (line, column) = (bits.number() as u32, bits.number() as u16);
        let (file, function, tag) = (self.text(bits)?, self.text(bits)?, self.text(bits)?);
        let source = Source { file, function, tag, line, column, origin, flags };
        self.entries.push(Entry {
            address: self.address,
            site: sites.number(Site { id, source }),
            size,
            is_store: flags & Source::STORE != 0,
            ..Entry::default()
        });
        Ok(())
    }

    fn text(&mut self, bits: &mut Bits) -> Result<String, &'static str> {
        let (is_new, place) = (bits.take(1) == 1, bits.take(TEXT_BITS));
        if is_new {
            let bytes: Vec<u8> = (0..bits.take(LENGTH_BITS)).map(|_| bits.take(8) as u8).collect();
            self.texts.insert(place, String::from_utf8_lossy(&bytes).into_owned());
        }
        self.texts.get(&place).cloned().ok_or("a site has a name that was never given")
    }
}
