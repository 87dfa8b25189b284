//! Goes through a trace, behind a progress bar.

use super::options::Input;
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use memloom_trace::filter::{Filter, Selection};
use memloom_trace::{Batch, Ending, Reader};
use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

pub struct Trace {
    pub reader: Reader<Box<dyn Read>>,
    name: String,
    filter: Filter,
    progress: ProgressBar,
    /// `None` until the end has been read, which a filter may spare.
    pub ending: Option<Ending>,
    is_all_filtered_out: bool,
}

impl Trace {
    pub fn open(input: &Input) -> Result<Self> {
        let (name, file) = if input.trace.as_os_str() == "-" {
            let file = std::io::stdin().as_fd().try_clone_to_owned().map(File::from);
            ("the standard input".to_owned(), file)
        } else {
            (input.trace.display().to_string(), File::open(&input.trace))
        };
        let failure = || format!("cannot read {name}");
        let file = file.with_context(failure)?;
        let length = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let style = ProgressStyle::with_template(match length {
            Some(_) => "{wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left",
            None => "{spinner} {binary_bytes} read",
        })?;
        let progress = ProgressBar::with_draw_target(length, ProgressDrawTarget::stderr());
        let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);
        let file: Box<dyn Read> = Box::new(progress.wrap_read(file));
        let reader = Reader::new(file).with_context(failure)?;
        let filter = input.filter();
        Ok(Self { reader, name, filter, progress, ending: None, is_all_filtered_out: false })
    }

    /// For output that the bar would get mixed up with.
    pub fn hide_progress(&self) {
        self.progress.finish_and_clear();
        self.progress.set_draw_target(ProgressDrawTarget::hidden());
    }

    /// Hands over all that passes the filter.
    pub fn read(&mut self, mut consume: impl FnMut(Batch) -> std::io::Result<()>) -> Result<()> {
        let mut selection = Selection::new(&self.filter);
        let (mut has_any, mut has_passed_any) = (false, false);
        self.ending = loop {
            let batch = self.reader.next_batch();
            match batch.with_context(|| format!("cannot read {}", self.name))? {
                None => break Some(self.reader.ending()),
                Some(batch) if self.filter.has_passed(batch.first) => break None,
                Some(batch) => {
                    has_any = true;
                    for run in selection.runs(batch) {
                        has_passed_any = true;
                        consume(run)?;
                    }
                }
            }
        };
        self.is_all_filtered_out = has_any && !has_passed_any;
        self.progress.finish_and_clear();
        Ok(())
    }

    pub fn title(&self) -> String {
        let program = super::sources::printable(&self.reader.recording().program);
        let is_cut_short = self.ending.is_some_and(Ending::is_cut_short);
        format!("Accesses of {program}{}", if is_cut_short { " (cut short)" } else { "" })
    }

    pub fn warn(&self) {
        if let Some(ending) = self.ending.filter(|ending| *ending != Ending::Whole) {
            eprintln!("memloom: warning: {}: {ending}", self.name);
        }
        if self.is_all_filtered_out {
            eprintln!("memloom: warning: {}: no access passes the filters", self.name);
        }
    }
}
