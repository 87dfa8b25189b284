//! `memloom path`: what a value of the policy `call-path` stands for.

use anyhow::{Context, Result, ensure};
use memloom_records::call_paths::{CallPaths, DEFAULT_FILE, UNKNOWN};
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

/// Decode context values of the policy `call-path`, innermost call first
#[derive(clap::Args)]
pub struct Options {
    /// The file that the program wrote
    #[arg(long, value_name = "FILE", default_value = DEFAULT_FILE)]
    paths: PathBuf,
    /// What ml_context() returned: decimal, or hexadecimal with 0x
    #[arg(value_name = "VALUE", required = true, value_parser = number)]
    values: Vec<u64>,
}

fn number(text: &str) -> Result<u64> {
    crate::link::memories::parse_number(text).context("expected a number, such as 0x5d0c93e1")
}

pub fn run(options: &Options) -> Result<u8> {
    let file = options.paths.display();
    let paths = CallPaths::parse(&crate::read(&options.paths)?)
        .with_context(|| format!("cannot read {file}"))?;
    let mut text = String::new();
    for &value in &options.values {
        ensure!(
            value != UNKNOWN,
            "{value} stands for a path that the program had no room for; raise ML_CALL_PATH_BITS"
        );
        let frames = paths.decode(value).with_context(|| {
            format!("{file} has no path for {value:#x}; is it from the run that gave this value?")
        })?;
        writeln!(text, "{value:#x}")?;
        frames.iter().try_for_each(|frame| writeln!(text, "  {frame}"))?;
    }
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}
