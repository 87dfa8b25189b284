//! Many programs, each built plain and under each policy, and compared on QEMU.

mod builds;
mod campaigns;
mod case;
mod context;
mod csmith;
mod fuzz;
mod install;
mod instructions;
mod machine_hooks;
mod passes;
mod tags;
mod torture;
mod windows;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use memloom_testkit::{Memloom, Workload};
use rayon::prelude::*;

use self::case::{Case, Finding, Source, Verdict};
use crate::variant::{LAYOUTS, SHIPPED_CODECS, Variant, chosen_or};
use crate::workspace::fresh_directory;

const LEVELS: [&str; 6] = ["0", "1", "2", "3", "s", "z"];
const TORTURE_LEVELS: [&str; 3] = ["0", "2", "s"];
/// The first is memloom's default.
const ARCHITECTURES: [&str; 7] =
    ["rv32imac", "rv32i", "rv32im", "rv32emac", "rv32imafdc", "rv64imafdc", "rv64imac_zba_zbb_zbs"];
const OTHER_TARGETS: [&str; 3] = ["rv32emac", "rv32imafdc", "rv64imafdc"];
/// A bytewise codec, and a whole-word one whose first cell is not the value.
const TWO_CODECS: [&str; 2] = ["duplicate", "an"];
const CSMITH_PROGRAMS: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,
    /// A policy's name or file; may be repeated [default: duplicate and an; for codecs all]
    #[arg(long = "policy", value_name = "POLICY")]
    policies: Vec<String>,
    /// A layout; may be repeated [default: both]
    #[arg(long = "layout", value_name = "LAYOUT", value_parser = LAYOUTS)]
    layouts: Vec<String>,
    /// With --weave=shared, in the suites that only compare codecs
    #[arg(long)]
    shared: bool,
    /// An optimisation level; may be repeated [default: the suite's]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = LEVELS)]
    levels: Vec<String>,
    /// An architecture; may be repeated [default: the suite's]
    #[arg(long = "march", value_name = "ARCHITECTURE")]
    architectures: Vec<String>,
    /// Only the workloads and torture tests whose names contain this; may be repeated
    #[arg(long = "only", value_name = "TEXT")]
    name_filters: Vec<String>,
    /// Csmith's first seed; it also picks the torture tests for --count
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many torture tests [default: all] and Csmith programs [default: 200]
    #[arg(long)]
    count: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The real programs and the kernels under every shipped codec
    Codecs,
    /// The real programs on rv32emac, rv32imafdc and rv64imafdc
    Targets,
    /// The real programs from -O0 to -Oz, on rv32i, rv32im and rv32imac
    Levels,
    /// GCC's gcc.c-torture/execute
    Torture,
    /// Random programs, some compiled by GCC, each under one codec or feature
    Csmith,
    /// The same under hooks at the machine level
    MachineHooks,
    /// The real programs with a context register, on each architecture
    Context,
    /// Lua and zlib with a tag on every access
    Tags,
    /// The real programs and Csmith's with fused instructions
    Instructions,
    /// Random programs on a register window
    Windows,
    /// Fault campaigns on the real programs under every shipped codec
    Campaigns,
    /// Damaged objects, programs, declarations, traces and results
    Fuzz,
    /// The example passes, built by Cargo outside the repository
    Passes,
    /// LZ4 and zlib by their own build systems, with LTO
    Builds,
    /// Each way to install the last commit
    Install,
}

impl Suite {
    fn name(self) -> String {
        self.to_possible_value().expect("no suite is hidden").get_name().to_owned()
    }

    /// For a suite that does more than compare codecs with the plain build.
    fn own_run(self) -> Option<fn(&Memloom, &Options) -> Result<()>> {
        match self {
            Self::Builds => Some(builds::run),
            Self::Campaigns => Some(campaigns::run),
            Self::Fuzz => Some(fuzz::run),
            Self::Csmith => Some(csmith::run),
            Self::Install => Some(install::run),
            Self::Context => Some(context::run),
            Self::Instructions => Some(instructions::run),
            Self::MachineHooks => Some(machine_hooks::run),
            Self::Passes => Some(passes::run),
            Self::Tags => Some(tags::run),
            Self::Windows => Some(windows::run),
            _ => None,
        }
    }

    fn cases(self, options: &Options, directory: &Path) -> Result<Vec<Case>> {
        let workloads = |settings: Vec<Setting>| {
            let selected = Workload::all().filter(|workload| options.selects(workload.name));
            let cases_of = |workload: Workload| {
                let (name, source) = (workload.name, Source::Workload(workload));
                settings.iter().map(move |setting| Case::new(name, source.clone(), setting))
            };
            Ok(selected.flat_map(cases_of).collect())
        };
        match self {
            Self::Codecs => workloads(options.settings(&["2"], &ARCHITECTURES[..1])),
            Self::Targets => workloads(options.settings(&["2"], &OTHER_TARGETS)),
            Self::Levels => workloads(options.settings(&LEVELS, &ARCHITECTURES[..3])),
            _ => {
                let settings = options.settings(&TORTURE_LEVELS, &ARCHITECTURES[..1]);
                torture::cases(options, &settings, directory)
            }
        }
    }
}

/// An optimisation level and an architecture, as flags.
type Setting = [String; 2];

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.name_filters.is_empty() || self.name_filters.iter().any(|text| name.contains(text))
    }

    fn seeds(&self) -> Vec<u32> {
        (self.seed..=u32::MAX).take(self.count.unwrap_or(CSMITH_PROGRAMS)).collect()
    }

    /// Every combination of what the user chose, or else of the suite's defaults.
    fn settings(&self, levels: &[&str], architectures: &[&str]) -> Vec<Setting> {
        let flags = |prefix: &str, chosen: &[String], defaults: &[&str]| -> Vec<String> {
            chosen_or(chosen, defaults).iter().map(|value| format!("{prefix}{value}")).collect()
        };
        let mut settings = Vec::new();
        for level in flags("-O", &self.levels, levels) {
            for architecture in flags("-march=", &self.architectures, architectures) {
                settings.push([level.clone(), architecture]);
            }
        }
        settings.sort();
        settings.dedup();
        settings
    }
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let suites = if options.suites.is_empty() { Suite::value_variants() } else { &options.suites };
    let outcomes = suites.iter().map(|suite| match suite.own_run() {
        Some(run) => run(memloom, options),
        None => compare_codecs(memloom, *suite, options),
    });
    let errors: Vec<_> = outcomes.filter_map(Result::err).map(|it| format!("{it:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

fn compare_codecs(memloom: &Memloom, suite: Suite, options: &Options) -> Result<()> {
    let name = suite.name();
    let codecs: &[&str] =
        if matches!(suite, Suite::Codecs) { &SHIPPED_CODECS } else { &TWO_CODECS };
    let mut variants = Variant::protected(
        &chosen_or(&options.policies, codecs),
        &chosen_or(&options.layouts, &LAYOUTS),
    );
    if options.shared {
        variants = variants.iter().map(Variant::shared).collect();
    }
    let directory = fresh_directory(&format!("soak/{name}"))?;
    let cases = suite.cases(options, &directory)?;
    conclude(&name, &run_cases(memloom, &name, &cases, &variants, &directory)?, &directory)
}

fn run_cases(
    memloom: &Memloom,
    suite: &str,
    cases: &[Case],
    variants: &[Variant],
    directory: &Path,
) -> Result<Vec<Finding>> {
    let finished = AtomicUsize::new(0);
    let run_case = |case: &Case| {
        let findings = case.run(memloom, variants, directory)?;
        for finding in findings.iter().filter(|finding| finding.verdict.is_failure()) {
            println!("\n{finding}");
        }
        let count = finished.fetch_add(1, Ordering::Relaxed) + 1;
        if count.is_multiple_of(cases.len().div_ceil(20)) {
            eprintln!("{suite}: {count} of {} programs", cases.len());
        }
        Ok(findings)
    };
    let findings: Vec<_> = cases.par_iter().with_max_len(1).map(run_case).collect::<Result<_>>()?;
    Ok(findings.into_iter().flatten().collect())
}

/// Prints the counts, and fails if a case has.
fn conclude(suite: &str, findings: &[Finding], directory: &Path) -> Result<()> {
    let with = |verdict| findings.iter().filter(move |finding| finding.verdict == verdict);
    let counts = Verdict::ALL.map(|verdict| format!("{} {verdict}", with(verdict).count()));
    let mut summary = format!("{suite}: {}", counts.join(", "));
    for finding in findings.iter().filter(|finding| finding.verdict.is_failure()) {
        summary += &format!("\n  {}: {}", finding.verdict, finding.name);
    }
    let skipped: Vec<_> = with(Verdict::Skipped).map(Finding::to_string).collect();
    if !skipped.is_empty() {
        let path = directory.join("skipped.txt");
        std::fs::write(&path, skipped.join("\n\n"))?;
        summary += &format!("\n  why each was skipped: {}", path.display());
    }
    println!("{summary}");
    let failures = findings.iter().filter(|finding| finding.verdict.is_failure()).count();
    ensure!(failures == 0, "{suite}: {failures} cases failed");
    ensure!(with(Verdict::Passed).next().is_some(), "{suite}: no program was compared");
    Ok(())
}
