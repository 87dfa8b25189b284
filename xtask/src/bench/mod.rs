//! What each feature costs, against the plain `-O2` build of the same run and against other tools.

mod build_time;
mod context;
mod encoding;
mod hooks;
mod instructions;
mod machine_hooks;
mod report;
mod scaling;
mod simulator;
mod size;
mod trace;

use std::path::Path;

use anyhow::{Result, ensure};
use memloom_sim::{Outcome, RunOptions};
use memloom_testkit::{Elf, Memloom, WORKLOADS, Workload};

pub use self::report::markdown;
use crate::accesses::INSTRUCTION_LIMIT;
use crate::variant::LAYOUTS;

const FLAGS: [&str; 1] = ["-O2"];
const TIMING_ROUNDS: usize = 3;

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
    /// The time that a protected build takes, at one size and at ten times that
    Scaling,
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

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    match options.suite {
        Suite::Encoding => encoding::run(memloom, options),
        Suite::Scaling => scaling::run(memloom),
        Suite::Context => context::run(memloom, options),
        Suite::Hooks => hooks::run(memloom, options),
        Suite::Instructions => instructions::run(memloom, options),
        Suite::MachineHooks => machine_hooks::run(memloom, options),
        Suite::Simulator => simulator::run(memloom, options),
        Suite::Trace => trace::run(memloom, options),
    }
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
