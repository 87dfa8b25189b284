//! What protection costs, against the plain `-O2` build of the same run.

mod build_time;
mod context;
mod hooks;
mod instructions;
mod machine_hooks;
mod report;
mod simulator;
mod size;
mod trace;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memloom_sim::{Outcome, RunOptions};
use memloom_testkit::{DEMO, Elf, Memloom, WORKLOADS, Workload};
use rayon::prelude::*;

use self::build_time::{BuildTime, timed_build};
pub use self::report::table;
use self::size::Size;
use crate::variant::{LAYOUTS, SHIPPED_CODECS, Variant, chosen_or};
use crate::workspace::fresh_directory;

const FLAGS: [&str; 1] = ["-O2"];
const TIMING_ROUNDS: usize = 3;
/// Hundreds of times what a plain workload runs: only a hang reaches it.
const INSTRUCTION_LIMIT: u64 = 20_000_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// What to measure
    #[arg(long, default_value = "encoding")]
    suite: Suite,
    /// Use memloom's development build, which makes the same code, but more slowly
    #[arg(long)]
    pub dev: bool,
    /// A policy's name or file; may be repeated. The first, in the first layout, is shown in full
    /// [default: all that memloom ships]
    #[arg(long = "policy", value_name = "POLICY")]
    policies: Vec<String>,
    /// A layout; may be repeated [default: both]
    #[arg(long = "layout", value_name = "LAYOUT", value_parser = LAYOUTS)]
    layouts: Vec<String>,
    /// Build each program once only, which makes the build times rough
    #[arg(long)]
    quick: bool,
    /// [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = Workload::named)]
    workloads: Vec<Workload>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    /// Encoded memory: instructions, size and build time
    Encoding,
    /// Hooks on x86-64, against SanitizerCoverage
    Hooks,
    /// Hooks at the machine level, and that they see every access
    MachineHooks,
    /// Recording and reading traces, against Valgrind's Lackey
    Trace,
    /// The context register, against a reserved register and a thread-local variable
    Context,
    /// The instructions that fusion saves
    Instructions,
    /// The simulator and fault campaigns, against QEMU
    Simulator,
}

impl Options {
    fn workloads(&self) -> &[Workload] {
        if self.workloads.is_empty() { WORKLOADS } else { &self.workloads }
    }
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
    match options.suite {
        Suite::Encoding => encoding(memloom, options),
        Suite::Context => context::run(memloom, options),
        Suite::Hooks => hooks::run(memloom, options),
        Suite::Instructions => instructions::run(memloom, options),
        Suite::MachineHooks => machine_hooks::run(memloom, options),
        Suite::Simulator => simulator::run(memloom, options),
        Suite::Trace => trace::run(memloom, options),
    }
}

fn encoding(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench")?;
    let memloom = memloom.with_cache(directory.join("cache"));
    let workloads = options.workloads();
    let rounds = if options.quick { 1 } else { TIMING_ROUNDS };
    let mut variants = vec![Variant::plain()];
    variants.extend(Variant::protected(
        &chosen_or(&options.policies, &SHIPPED_CODECS),
        &chosen_or(&options.layouts, &LAYOUTS),
    ));

    // A small program fills the empty cache, and a second build of it shows what that cost.
    let build = |variant| timed_build(&memloom, &DEMO, variant, &directory).map(|(_, time)| time);
    build(&variants[0])?;
    let cold_and_warm = (build(&variants[1])?, build(&variants[1])?);

    let mut measurements = Vec::new();
    for workload in workloads {
        eprintln!("Measuring {}", workload.name);
        measurements.push(measure(&memloom, workload, &variants, rounds, &directory)?);
    }

    let compare = |index: usize| {
        let comparisons = std::iter::zip(workloads, &measurements).map(|(workload, builds)| {
            Comparison { workload: workload.name, plain: &builds[0], protected: &builds[index] }
        });
        (variants[index].name.as_str(), comparisons.collect::<Vec<_>>())
    };
    let all: Vec<_> = (1..variants.len()).map(compare).collect();
    let (name, first) = &all[0];
    println!("\n## {name}: ratios to the plain build, rv32imac at -O2");
    report::print_instructions(first);
    report::print_sizes(first);
    report::print_build_times(first, rounds, cold_and_warm);
    if all.len() > 1 {
        println!("\n## Instructions by codec and layout, as ratios to the plain build");
        report::print_overview(&all);
    }
    eprintln!("\nThe programs are in {}", directory.display());
    Ok(())
}

/// One measurement for each variant, of which the first is the plain one. Only the first two have
/// the machine to themselves, so only their build times mean anything.
fn measure(
    memloom: &Memloom,
    workload: &Workload,
    variants: &[Variant],
    rounds: usize,
    directory: &Path,
) -> Result<Vec<Measurement>> {
    let (timed, others) = variants.split_at(2);
    // The variants take turns, so that a busy spell of the machine slows them alike.
    let build_each = || -> Result<Vec<_>> {
        timed.iter().map(|variant| timed_build(memloom, workload, variant, directory)).collect()
    };
    let mut builds = build_each()?;
    for _ in 1..rounds {
        for ((_, best), (_, time)) in builds.iter_mut().zip(build_each()?) {
            *best = best.least(time);
        }
    }

    let others =
        others.par_iter().map(|variant| timed_build(memloom, workload, variant, directory));
    builds.extend(others.collect::<Result<Vec<_>>>()?);

    let run = |(program, build_time): (PathBuf, BuildTime)| {
        let elf = Elf::read(&program)?;
        let (run, output) = simulate(&program, &elf)
            .with_context(|| format!("cannot measure {}", program.display()))?;
        Ok((program, output, Measurement { run, size: Size::of(&elf), build_time }))
    };
    let runs: Vec<_> = builds.into_par_iter().map(run).collect::<Result<_>>()?;
    let expected = &runs[0].1;
    for (program, output, _) in &runs {
        ensure!(
            output == expected,
            "{} printed\n{output}\nbut the plain build printed\n{expected}",
            program.display()
        );
    }
    Ok(runs.into_iter().map(|(_, _, measurement)| measurement).collect())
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
