//! Chooses among a trace's accesses.

use crate::{Access, Batch, Source};
use std::ops::RangeInclusive;
use std::path::Path;

/// An access must pass every part. An empty list lets all pass.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// By their places in the whole trace, from 0.
    pub numbers: Option<RangeInclusive<u64>>,
    /// An access passes if any of its bytes lies here.
    pub addresses: Option<RangeInclusive<u64>>,
    pub is_store: Option<bool>,
    pub threads: Vec<u32>,
    pub functions: Vec<String>,
    /// Whole components at the end of a site's path.
    pub files: Vec<String>,
}

impl Filter {
    /// Whether no access from this one on can pass.
    pub fn has_passed(&self, number: u64) -> bool {
        self.numbers.as_ref().is_some_and(|numbers| number > *numbers.end())
    }

    fn wants(&self, source: &Source) -> bool {
        let is_file = |end: &String| Path::new(&source.file).ends_with(end);
        (self.functions.is_empty() || self.functions.contains(&source.function))
            && (self.files.is_empty() || self.files.iter().any(is_file))
            && self.is_store.is_none_or(|wanted| wanted == (source.flags & Source::STORE != 0))
    }
}

/// A filter at work on one trace.
pub struct Selection<'a> {
    filter: &'a Filter,
    wanted_sites: Vec<bool>,
}

impl<'a> Selection<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        Self { filter, wanted_sites: Vec::new() }
    }

    /// The unbroken runs of accesses that pass.
    pub fn runs<'b>(&mut self, batch: Batch<'b>) -> impl Iterator<Item = Batch<'b>> {
        let (filter, wanted_sites) = (self.filter, &mut self.wanted_sites);
        let new_sites = &batch.sites[wanted_sites.len()..];
        wanted_sites.extend(new_sites.iter().map(|site| filter.wants(&site.source)));
        let passes = move |index: usize| {
            let Access { address, size, site, .. } = batch.accesses[index];
            let last = address.saturating_add(u64::from(size) - 1);
            let number = batch.first + index as u64;
            wanted_sites[site as usize]
                && filter.numbers.as_ref().is_none_or(|numbers| numbers.contains(&number))
                && filter
                    .addresses
                    .as_ref()
                    .is_none_or(|it| address <= *it.end() && last >= *it.start())
        };
        let is_wanted = filter.threads.is_empty() || filter.threads.contains(&batch.thread);
        let (mut end, length) = (0, if is_wanted { batch.accesses.len() } else { 0 });
        std::iter::from_fn(move || {
            let start = (end..length).find(|&index| passes(index))?;
            end = (start + 1..length).find(|&index| !passes(index)).unwrap_or(length);
            let (first, accesses) = (batch.first + start as u64, &batch.accesses[start..end]);
            Some(Batch { first, accesses, ..batch })
        })
    }
}
