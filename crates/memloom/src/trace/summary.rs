//! Gathers what `summary` and the page show. As JSON, it is what `--json` prints.

use super::grouping::{Group, Grouper};
use super::input::Trace;
use super::options::{Grouping, SummaryOptions};
use anyhow::{Result, ensure};
use memloom_trace::groups::Counts;
use memloom_trace::locality::{self, Locality};
use memloom_trace::{Batch, Ending};
use serde::Serialize;
use std::collections::HashSet;
use std::path::Path;

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Summary {
    version: u32,
    #[serde(skip)]
    pub title: String,
    program: String,
    /// `None` if a filter spared reading the end.
    cut_short: Option<bool>,
    pub warning: Option<String>,
    pub threads: usize,
    #[serde(flatten)]
    pub total: Counts,
    pub cache_bytes: u64,
    pub grouped_by: Grouping,
    pub group_count: usize,
    /// Accesses that count in no group, since there were too many groups.
    pub ungrouped: u64,
    /// The hottest first.
    pub groups: Vec<Group>,
    #[serde(flatten)]
    pub locality: locality::Report,
}

pub struct Summariser<'a> {
    options: &'a SummaryOptions,
    locality: Locality,
    grouper: Grouper<'a>,
    threads: HashSet<u32>,
}

impl<'a> Summariser<'a> {
    pub fn new(options: &'a SummaryOptions, trace: &Path) -> Result<Self> {
        let SummaryOptions { block, cache, .. } = *options;
        ensure!(block.is_power_of_two(), "--block must be a power of two, and {block} is not");
        ensure!(cache >= block, "--cache must hold at least one block of {block} bytes");
        let locality = Locality::new(block, cache);
        Ok(Self {
            options,
            locality,
            grouper: Grouper::new(options, trace)?,
            threads: HashSet::new(),
        })
    }

    pub fn add(&mut self, batch: Batch) {
        self.threads.insert(batch.thread);
        self.grouper.add(batch, |access| self.locality.add(access));
    }

    pub fn finish(self, trace: &Trace) -> Result<Summary> {
        let Self { options, locality, grouper, threads } = self;
        let groups = &grouper.groups;
        Ok(Summary {
            version: VERSION,
            title: trace.title(),
            program: trace.reader.recording().program.clone(),
            cut_short: trace.ending.map(Ending::is_cut_short),
            warning: trace.ending.filter(|it| *it != Ending::Whole).map(|it| it.to_string()),
            threads: threads.len(),
            total: groups.total(),
            cache_bytes: options.cache,
            grouped_by: options.by,
            group_count: groups.counts.len(),
            ungrouped: groups.forgotten.accesses(),
            groups: grouper.hottest()?,
            locality: locality.report(),
        })
    }
}
