//! Runs campaigns, and notes each finished batch in the cache, so that the same command resumes.
//!
//! A journal has a line of JSON for each batch. Its place depends on this build of memloom, so no
//! other ever reads it.

use crate::cache::{Cache, Key};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use memloom_inject::{Golden, Plan, Progress, Shard, Tally};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

pub struct Journals {
    cache: Cache,
    threads: usize,
    /// The entries of the cache that this command holds.
    entries: Vec<PathBuf>,
}

struct Journal {
    shard: Shard,
    done_before: HashSet<u64>,
    bar: ProgressBar,
    /// Without a file if another command has it, or if it could not be written.
    state: Mutex<(Option<File>, Tally)>,
}

impl Progress for Journal {
    fn wants(&self, batch: u64) -> bool {
        self.shard.has(batch) && !self.done_before.contains(&batch)
    }

    fn finished(&self, batch: u64, tally: Tally) {
        let line = serde_json::to_string(&(batch, &tally)).unwrap_or_default() + "\n";
        let (file, total) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        // That costs only the chance to resume.
        file.take_if(|file| file.write_all(line.as_bytes()).is_err());
        total.add(tally);
        self.bar.inc(1);
    }
}

/// Also cuts off a line that an interruption has torn.
fn read(file: &mut File, done: &mut HashSet<u64>, total: &mut Tally) -> std::io::Result<()> {
    let (mut bytes, mut sound) = (Vec::new(), 0);
    file.read_to_end(&mut bytes)?;
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        let Ok((batch, tally)) = serde_json::from_slice(line) else { break };
        if done.insert(batch) {
            total.add(tally);
        }
        sound += line.len() as u64;
    }
    file.set_len(sound)
}

impl Journals {
    pub fn open(threads: Option<NonZeroUsize>) -> Result<Self> {
        let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        Ok(Self { cache: Cache::open()?, threads, entries: Vec::new() })
    }

    pub fn run(&mut self, golden: &Golden, name: &str, plan: Plan, shard: Shard) -> Result<Tally> {
        let key = Key::new().file(&std::env::current_exe()?)?.bytes(golden.build(name).digest);
        let entry =
            self.cache.entry("campaign", key.bytes(format!("{plan:?} {shard:?}")), |_| Ok(()))?;
        let path = entry.join("journal");
        let unusable = || format!("cannot use {}", path.display());
        let file = File::options().read(true).append(true).create(true).open(&path);
        let mut file = file.ok().filter(|file| file.try_lock().is_ok());
        let (mut done_before, mut total) = Default::default();
        if let Some(file) = &mut file {
            read(file, &mut done_before, &mut total).with_context(unusable)?;
            self.entries.push(entry);
        }

        let batches = (0..plan.batches(golden)).filter(|&batch| shard.has(batch)).count();
        let title = format!("{} ({}, {})", name.escape_debug(), plan.model, plan.scope.name());
        if !done_before.is_empty() {
            eprintln!("memloom: resuming {title} after {} of {batches} batches", done_before.len());
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
        let bar = ProgressBar::new(batches as u64).with_style(style).with_message(title);
        let bar = bar.with_position(done_before.len() as u64);
        bar.reset_eta();
        let journal = Journal { shard, done_before, bar, state: Mutex::new((file, total)) };
        plan.run(golden, self.threads, &journal);
        journal.bar.finish_and_clear();
        Ok(journal.state.into_inner().unwrap_or_else(PoisonError::into_inner).1)
    }

    /// For when the results are safe. What cannot be removed goes with the cache's old entries.
    pub fn discard(self) {
        for entry in self.entries {
            let _ = fs::remove_dir_all(&entry)
                .and_then(|()| fs::remove_file(entry.with_extension("lock")));
        }
    }
}
