//! Gathers what `summary` and the page show. As JSON, it is what `--json` prints.

use super::input::Trace;
use super::options::{Grouping, SummaryOptions};
use super::sources::{Sources, place, printable};
use anyhow::{Result, ensure};
use memloom_trace::groups::{Counts, Groups};
use memloom_trace::locality::{self, Locality};
use memloom_trace::{Batch, Ending, Source};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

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

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    /// For a line, its text.
    pub detail: Vec<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

pub struct Summariser<'a> {
    options: &'a SummaryOptions,
    locality: Locality,
    groups: Groups,
    threads: HashSet<u32>,
}

impl<'a> Summariser<'a> {
    pub fn new(options: &'a SummaryOptions) -> Result<Self> {
        let SummaryOptions { block, cache, .. } = *options;
        ensure!(block.is_power_of_two(), "--block must be a power of two, and {block} is not");
        ensure!(cache >= block, "--cache must hold at least one block of {block} bytes");
        let locality = Locality::new(block, cache);
        Ok(Self { options, locality, groups: Groups::default(), threads: HashSet::new() })
    }

    pub fn add(&mut self, batch: Batch) {
        self.threads.insert(batch.thread);
        for access in batch.accesses {
            let key = match self.options.by {
                Grouping::Thread => batch.thread.into(),
                Grouping::Context => access.context,
                _ => access.site.into(),
            };
            self.groups.add(key, Counts::of(access, self.locality.add(access)));
        }
    }

    pub fn finish(self, trace: &Trace) -> Summary {
        let Self { options, locality, groups, threads } = self;
        let source = |key: u64| -> &Source { &trace.reader.sites()[key as usize].source };
        let name = |key: u64| match options.by {
            Grouping::Line if source(key).line == 0 => {
                printable(format!("{} {}", source(key).file, source(key).function).trim())
            }
            Grouping::Line => place(source(key)),
            Grouping::Function => printable(&source(key).function),
            Grouping::File => printable(&source(key).file),
            Grouping::Thread => key.to_string(),
            Grouping::Origin => source(key).origin.name().to_owned(),
            Grouping::Tag => printable(&source(key).tag),
            Grouping::Context => format!("{key:#x}"),
        };
        let mut named: HashMap<String, (u64, Counts)> = HashMap::new();
        for (&key, &counts) in &groups.counts {
            named.entry(name(key)).or_insert((key, Counts::default())).1 += counts;
        }
        let mut named: Vec<_> = named.into_iter().collect();
        named.sort_unstable_by(|(first_name, (_, first)), (second_name, (_, second))| {
            (Reverse(first.accesses()), first_name).cmp(&(Reverse(second.accesses()), second_name))
        });
        let mut sources = Sources::new(&options.sources);
        let group = |(name, (key, counts))| {
            let mut detail = match options.by {
                Grouping::Line => vec![sources.text(source(key))],
                _ => Vec::new(),
            };
            detail.retain(|line| !line.is_empty());
            Group { name, detail, counts }
        };
        Summary {
            version: VERSION,
            title: trace.title(),
            program: trace.reader.recording().program.clone(),
            cut_short: trace.ending.map(Ending::is_cut_short),
            warning: trace.ending.filter(|it| *it != Ending::Whole).map(|it| it.to_string()),
            threads: threads.len(),
            total: groups.total(),
            cache_bytes: options.cache,
            grouped_by: options.by,
            group_count: named.len(),
            ungrouped: groups.forgotten.accesses(),
            groups: named.into_iter().take(options.top).map(group).collect(),
            locality: locality.report(),
        }
    }
}
