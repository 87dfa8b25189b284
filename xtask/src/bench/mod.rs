//! What protection costs, against the plain `-O2` build of the same run.

mod build_time;
mod report;
mod size;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use memloom_sim::{Outcome, RunOptions};
use memloom_testkit::{DEMO, Elf, Memloom, WORKLOADS, Workload};

use self::build_time::{BuildTime, timed_build};
use self::size::Size;
use crate::variant::Variant;
use crate::workspace::fresh_directory;

const FLAGS: [&str; 1] = ["-O2"];
const TIMING_ROUNDS: usize = 3;
/// Hundreds of times what a plain workload runs: only a hang reaches it.
const INSTRUCTION_LIMIT: u64 = 20_000_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// A policy's name or file; may be repeated
    #[arg(long = "policy", value_name = "POLICY", default_value = "duplicate")]
    policies: Vec<String>,
    /// Build each program once only, which makes the build times rough
    #[arg(long)]
    quick: bool,
    /// [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = Workload::named)]
    workloads: Vec<Workload>,
}

/// One build of one workload.
struct Measurement {
    run: Outcome,
    size: Size,
    build_time: BuildTime,
}

struct Comparison<'a> {
    workload: &'a str,
    plain: &'a Measurement,
    protected: &'a Measurement,
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench")?;
    let memloom = memloom.with_cache(directory.join("cache"));
    let workloads = if options.workloads.is_empty() { WORKLOADS } else { &options.workloads };
    let rounds = if options.quick { 1 } else { TIMING_ROUNDS };
    let mut variants = vec![Variant::plain()];
    variants.extend(Variant::protected(&options.policies));

    // A small program fills the empty cache, and a second build of it shows what that cost.
    let mut cold_and_warm = Vec::new();
    for variant in &variants {
        let build = || timed_build(&memloom, &DEMO, variant, &directory).map(|(_, time)| time);
        cold_and_warm.push((build()?, build()?));
    }

    let mut measurements = Vec::new();
    for workload in workloads {
        eprintln!("Measuring {}", workload.name);
        measurements.push(measure(&memloom, workload, &variants, rounds, &directory)?);
    }

    for (index, variant) in variants.iter().enumerate().skip(1) {
        let comparisons: Vec<_> = std::iter::zip(workloads, &measurements)
            .map(|(workload, builds)| Comparison {
                workload: workload.name,
                plain: &builds[0],
                protected: &builds[index],
            })
            .collect();
        println!("\n## {}: ratios to the plain build, rv32imac at -O2", variant.name);
        report::print_instructions(&comparisons);
        report::print_sizes(&comparisons);
        report::print_build_times(&comparisons, rounds, cold_and_warm[index]);
    }
    eprintln!("\nThe programs are in {}", directory.display());
    Ok(())
}

/// One measurement for each variant, of which the first is the plain one.
fn measure(
    memloom: &Memloom,
    workload: &Workload,
    variants: &[Variant],
    rounds: usize,
    directory: &Path,
) -> Result<Vec<Measurement>> {
    // The variants take turns, so that a busy spell of the machine slows them alike.
    let build_each = || -> Result<Vec<_>> {
        variants.iter().map(|variant| timed_build(memloom, workload, variant, directory)).collect()
    };
    let mut builds = build_each()?;
    for _ in 1..rounds {
        for ((_, best), (_, time)) in builds.iter_mut().zip(build_each()?) {
            *best = best.least(time);
        }
    }

    let mut plain_output = None;
    let mut measurements = Vec::new();
    for (program, build_time) in builds {
        let elf = Elf::read(&program)?;
        let (run, output) = simulate(&program, &elf)
            .with_context(|| format!("cannot measure {}", program.display()))?;
        let expected = plain_output.get_or_insert_with(|| output.clone());
        ensure!(
            output == *expected,
            "{} printed\n{output}\nbut the plain build printed\n{expected}",
            program.display()
        );
        measurements.push(Measurement { run, size: Size::of(&elf), build_time });
    }
    Ok(measurements)
}

fn simulate(program: &Path, elf: &Elf) -> Result<(Outcome, String)> {
    let options = RunOptions {
        command_line: String::new(),
        count_from: Some(elf.address("main")?),
        limit: INSTRUCTION_LIMIT,
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let image = std::fs::read(program)?;
    let outcome =
        memloom_sim::run(&image, options, &mut std::io::empty(), &mut stdout, &mut stderr)?;
    let output = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    ensure!(outcome.status == 0, "it exited with status {}:\n{output}", outcome.status);
    Ok((outcome, output))
}
