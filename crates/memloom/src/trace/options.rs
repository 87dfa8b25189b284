//! The command line of `memloom trace`.

use crate::link::memories::parse_number;
use anyhow::{Context, Result, ensure};
use memloom_trace::filter::Filter;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// Print, summarise, draw or export what --policy=trace recorded
#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each access, with its source line
    Print {
        #[command(flatten)]
        sources: SourceOptions,
        #[command(flatten)]
        input: Input,
    },
    /// Show the hot lines, the working set and the reuse distances
    Summary {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        summary: SummaryOptions,
        #[command(flatten)]
        input: Input,
    },
    /// Draw addresses over time, alone or on a page with the summary
    Draw {
        /// A name that ends in .svg or .html
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        summary: SummaryOptions,
        #[command(flatten)]
        input: Input,
    },
    /// Write the accesses in another tool's format
    Export {
        #[arg(long, default_value = "csv")]
        format: Format,
        /// [default: the standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        input: Input,
    },
}

impl Command {
    pub fn files(&self) -> (&Input, Option<&Path>) {
        match self {
            Self::Print { input, .. } | Self::Summary { input, .. } => (input, None),
            Self::Draw { input, output, .. } => (input, Some(output)),
            Self::Export { input, output, .. } => (input, output.as_deref()),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// All that the trace holds, below a line that names the columns
    Csv,
    /// Dinero IV's extended din, for `dineroIV -informat D`
    Dinero,
    /// LD and ST lines, for Ramulator 2's LoadStoreTrace
    Ramulator,
}

#[derive(clap::Args)]
pub struct Input {
    /// The trace, or - for the standard input
    pub trace: PathBuf,
    /// Only these accesses, numbered from 0; either end may be left out
    #[arg(long, value_name = "FIRST..END", value_parser = range, help_heading = "Filters")]
    accesses: Option<RangeInclusive<u64>>,
    /// Only accesses that touch these addresses
    #[arg(long, value_name = "FIRST..END", value_parser = range, help_heading = "Filters")]
    addresses: Option<RangeInclusive<u64>>,
    /// Only loads, or only stores
    #[arg(long, value_parser = ["load", "store"], help_heading = "Filters")]
    kind: Option<String>,
    /// Only this thread, numbered from 1; may be repeated
    #[arg(long, value_name = "NUMBER", help_heading = "Filters")]
    thread: Vec<u32>,
    /// Only the lines of this function; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    function: Vec<String>,
    /// Only the lines of files whose paths end so; may be repeated
    #[arg(long, value_name = "PATH", help_heading = "Filters")]
    file: Vec<String>,
}

impl Input {
    pub fn filter(&self) -> Filter {
        Filter {
            numbers: self.accesses.clone(),
            addresses: self.addresses.clone(),
            is_store: self.kind.as_ref().map(|kind| kind == "store"),
            threads: self.thread.clone(),
            functions: self.function.clone(),
            files: self.file.clone(),
        }
    }
}

#[derive(clap::Args)]
pub struct SourceOptions {
    /// Where relative paths of source files start
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    pub sources: PathBuf,
}

#[derive(clap::Args)]
pub struct SummaryOptions {
    /// What to group accesses by
    #[arg(long, value_name = "WHAT", default_value = "line")]
    pub by: Grouping,
    /// The file that --policy=call-path wrote [default: memloom.paths, beside the trace]
    #[arg(long, value_name = "FILE")]
    pub paths: Option<PathBuf>,
    /// How many of the hottest groups to show
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    pub top: usize,
    /// The unit of working sets and reuse distances: a power of two
    #[arg(long, value_name = "BYTES", default_value = "64", value_parser = size)]
    pub block: u64,
    /// Count misses in a fully associative LRU cache of this size
    #[arg(long, value_name = "BYTES", default_value = "32K", value_parser = size)]
    pub cache: u64,
    #[command(flatten)]
    pub sources: SourceOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grouping {
    Line,
    Function,
    File,
    Thread,
    Origin,
    Tag,
    Context,
    CallPath,
}

fn size(text: &str) -> Result<u64> {
    parse_number(text).context("expected a number, such as 4096, 0x1000, 4K or 2M")
}

fn range(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, end) = text.split_once("..").context("expected a range, such as 100..200")?;
    let first = if first.is_empty() { 0 } else { size(first)? };
    if end.is_empty() {
        return Ok(first..=u64::MAX);
    }
    let end = size(end)?;
    ensure!(first < end, "the range is empty, since it does not include its end");
    Ok(first..=end - 1)
}
