use crate::run::Files;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use memloom_inject::{Fault, Model, Scope, Shard};
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Each takes eight bytes before the first is run.
const MOST_SAMPLES: u64 = 100_000_000;

/// Inject faults into simulated runs, and count what comes of them
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("method").multiple(true))]
pub struct Options {
    /// Builds to set side by side; with --merge, the results of --json
    #[arg(required = true, value_name = "PROGRAM")]
    pub programs: Vec<PathBuf>,

    /// flip, burst (4 bits), burst2 to burst32, stuck, misdirect, register or skip; several with commas
    #[arg(long = "model", value_name = "MODEL", value_delimiter = ',', default_value = "flip")]
    pub models: Vec<Model>,
    /// Only the faults in one kind of memory
    #[arg(long, value_parser = PossibleValuesParser::new(["protected", "plain"]).map(scope))]
    pub memory: Option<Scope>,
    /// Begin faults when the run first reaches this symbol, or at `reset` [default: main]
    #[arg(long, value_name = "SYMBOL")]
    pub from: Option<String>,

    /// Draw this many faults from each kind of memory [default: all faults if that is quick]
    #[arg(long, value_name = "N", group = "method")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MOST_SAMPLES))]
    pub samples: Option<u64>,
    /// Which samples are drawn
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
    /// Cover every fault, however long that takes; with --samples, every fault in protected memory
    #[arg(long, group = "method")]
    pub exhaustive: bool,
    /// Run every single fault to its end, to check the other methods on a tiny program
    #[arg(long, group = "method", conflicts_with_all = ["samples", "exhaustive"])]
    pub brute_force: bool,
    /// Run each experiment by itself, until it has ended or wholly rejoined the run without faults
    #[arg(long)]
    pub no_shortcuts: bool,
    /// [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// Do only the Ith of N parts, counting from 1, for --merge
    #[arg(long, value_name = "I/N", value_parser = shard, requires_all = ["method", "json"])]
    #[arg(conflicts_with = "html")]
    pub shard: Option<Shard>,
    /// Read results, add up their shards, and report them together
    #[arg(long, conflicts_with_all = ["method", "models", "memory", "from", "shard", "arguments"])]
    pub merge: bool,
    /// Run one fault, and show what the program prints
    #[arg(long, value_name = "ID")]
    #[arg(conflicts_with_all = ["method", "models", "shard", "merge", "json", "csv", "html"])]
    pub replay: Option<Fault>,
    /// Inject nothing; exit with 0 only if no word's cells ever hold the same twice
    #[arg(long, conflicts_with_all = ["method", "models", "shard", "merge", "replay", "csv", "html"])]
    pub repeats: bool,

    /// Print JSON in place of the table
    #[arg(long)]
    pub json: bool,
    /// Print CSV in place of the table
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Also write a report that needs no other file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// The program's standard input [default: empty]
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    #[command(flatten)]
    pub files: Files,
    /// The program's arguments
    #[arg(last = true)]
    pub arguments: Vec<String>,
}

fn scope(name: String) -> Scope {
    if name == Scope::Protected.name() { Scope::Protected } else { Scope::Plain }
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let parse = |(number, count): (&str, &str)| {
        Some(Shard { number: number.parse().ok()?, count: count.parse().ok()? })
    };
    let shard = text.split_once('/').and_then(parse);
    shard.filter(|it| (1..=it.count).contains(&it.number)).ok_or("expected one of 1/N to N/N")
}
