//! Sorts accesses into the groups that `--by` asks for, and names the hottest.

use super::options::{Grouping, SummaryOptions};
use super::sources::{Sources, place, printable};
use anyhow::{Context, Result, ensure};
use memloom_records::call_paths::{self, CallPaths};
use memloom_trace::groups::{Counts, Groups};
use memloom_trace::{Access, Batch, Source};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    /// A line's text, or the calls of a path from the innermost outwards.
    pub detail: Vec<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// Of one of its sites.
    #[serde(skip)]
    pub file: String,
}

pub struct Grouper<'a> {
    options: &'a SummaryOptions,
    paths: PathBuf,
    /// By the number of a name, and then by thread or context if those matter.
    pub groups: Groups<(u32, u64)>,
    /// Each with its first site.
    names: Vec<(String, Source)>,
    numbers: HashMap<String, u32>,
    number_of_site: Vec<u32>,
}

fn name_of(source: &Source, by: Grouping) -> String {
    match by {
        Grouping::Line if source.line == 0 => format!("{} {}", source.file, source.function),
        Grouping::Line => place(source),
        Grouping::Function | Grouping::CallPath => source.function.clone(),
        Grouping::File => source.file.clone(),
        Grouping::Origin => source.origin.name().to_owned(),
        Grouping::Tag => source.tag.clone(),
        Grouping::Thread | Grouping::Context => String::new(),
    }
}

impl<'a> Grouper<'a> {
    pub fn new(options: &'a SummaryOptions, trace: &Path) -> Result<Self> {
        let beside = || trace.with_file_name(call_paths::DEFAULT_FILE);
        let paths = options.paths.clone().unwrap_or_else(beside);
        // A program that feeds a pipe may not have made the file yet.
        ensure!(
            options.by != Grouping::CallPath || paths.exists() || !trace.is_file(),
            "there is no {}: build the program with --policy=call-path too, or name its file with --paths",
            paths.display()
        );
        Ok(Self {
            options,
            paths,
            groups: Groups::default(),
            names: Vec::new(),
            numbers: HashMap::new(),
            number_of_site: Vec::new(),
        })
    }

    /// `misses` is asked about each access, in order.
    pub fn add(&mut self, batch: Batch, mut misses: impl FnMut(&Access) -> u64) {
        for site in &batch.sites[self.number_of_site.len()..] {
            let name = printable(name_of(&site.source, self.options.by).trim());
            self.number_of_site.push(*self.numbers.entry(name).or_insert_with_key(|name| {
                self.names.push((name.clone(), site.source.clone()));
                self.names.len() as u32 - 1
            }));
        }
        for access in batch.accesses {
            let within = match self.options.by {
                Grouping::Thread => batch.thread.into(),
                Grouping::Context | Grouping::CallPath => access.context,
                _ => 0,
            };
            let key = (self.number_of_site[access.site as usize], within);
            self.groups.add(key, Counts::of(access, misses(access)));
        }
    }

    pub fn hottest(&self) -> Result<Vec<Group>> {
        let SummaryOptions { by, top, ref sources, .. } = *self.options;
        let mut all: Vec<_> = self.groups.counts.iter().collect();
        all.sort_unstable_by_key(|&(key, counts)| (Reverse(counts.accesses()), key));
        let paths = (by == Grouping::CallPath).then(|| self.read_paths()).transpose()?;
        let mut sources = Sources::new(sources);
        let group = |(&(number, within), &counts): (&(u32, u64), &Counts)| {
            let (name, source) = &self.names[number as usize];
            let name = match by {
                Grouping::Thread => within.to_string(),
                Grouping::Context => format!("{within:#x}"),
                _ => name.clone(),
            };
            let mut detail = match paths.as_ref().map(|paths| paths.decode(within)) {
                Some(Some(calls)) => {
                    calls.iter().map(|it| printable(&format!("from {it}"))).collect()
                }
                Some(None) => {
                    vec![format!("from {within:#x}, which {} lacks", self.paths.display())]
                }
                None if by == Grouping::Line => vec![sources.text(source)],
                None => Vec::new(),
            };
            detail.retain(|line| !line.is_empty());
            Group { name, detail, counts, file: printable(&source.file) }
        };
        Ok(all.into_iter().take(top).map(group).collect())
    }

    fn read_paths(&self) -> Result<CallPaths> {
        let parsed = CallPaths::parse(&crate::read(&self.paths)?);
        parsed.with_context(|| format!("cannot read {}", self.paths.display()))
    }
}
