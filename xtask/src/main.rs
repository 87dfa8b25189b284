//! Set-up, demo, tests and benchmarks.

#![forbid(unsafe_code)]

mod accesses;
mod bench;
mod demo;
mod fusion;
mod packages;
mod soak;
mod variant;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Profile;

/// Each command first installs the Debian packages that it lacks, and builds memloom.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Flip one bit in a plain and in a protected program
    Demo,
    /// Run every test of the workspace
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Measure what each feature costs on real programs
    Bench(bench::Options),
    /// Compare many protected programs with their plain builds
    Soak(soak::Options),
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => {
            packages::install(&[packages::TOOLCHAIN])?;
            demo::run(&workspace::build_memloom(Profile::Dev)?)
        }
        Task::Test { .. } => {
            packages::install(&[packages::TOOLCHAIN, packages::TESTS, packages::AARCH64])?;
            // As typed, because clap swallows a leading `--`, which means something to Cargo.
            workspace::test(std::env::args_os().skip(2))
        }
        Task::Bench(options) => {
            packages::install(&[packages::TOOLCHAIN, packages::AARCH64, packages::PEERS])?;
            bench::run(
                &workspace::build_memloom(if options.dev {
                    Profile::Dev
                } else {
                    Profile::Release
                })?,
                &options,
            )
        }
        Task::Soak(options) => {
            packages::install(&[
                packages::TOOLCHAIN,
                packages::TESTS,
                packages::SOAK,
                packages::AARCH64,
            ])?;
            // The dev profile keeps memloom's assertions and overflow checks.
            soak::run(&workspace::build_memloom(Profile::Dev)?, &options)
        }
    }
}
