//! Flips every bit of protected memory at every time, in the real programs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, WORKLOADS, Workload};
use rayon::prelude::*;
use serde_json::Value;

use super::{Options, Setting};
use crate::bench::markdown;
use crate::variant::{LAYOUTS, Variant, chosen_or};
use crate::workspace::fresh_directory;

const CODECS: [&str; 5] = ["duplicate", "complement", "address", "an", "correct"];
const FAILURES: [&str; 3] = ["crash", "hang", "silent"];
/// For plain memory, where many experiments run to the program's end.
const PLAIN_BUILD_SAMPLES: u32 = 256;
const PROTECTED_BUILD_SAMPLES: u32 = 64;
const TIMEOUT: Duration = Duration::from_hours(1);

/// The campaigns on one build, as `memloom inject --json` has them.
struct Finding<'a> {
    name: String,
    workload: &'a str,
    variant: &'a Variant,
    campaigns: Vec<Value>,
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/campaigns")?;
    let mut variants = vec![Variant::plain()];
    let (policies, layouts) =
        (chosen_or(&options.policies, &CODECS), chosen_or(&options.layouts, &LAYOUTS));
    variants.extend(Variant::protected(&policies, &layouts));
    let workloads = Vec::from_iter(WORKLOADS.iter().filter(|it| options.selects(it.name)));
    ensure!(!workloads.is_empty(), "no program was chosen");
    let mut survivors = Vec::new();
    for setting in options.settings(&["2"], &["rv32imac"]) {
        let pairs = workloads.iter().flat_map(|&it| variants.iter().map(move |each| (it, each)));
        let findings: Vec<Finding> = (Vec::from_iter(pairs).into_par_iter().with_max_len(1))
            .map(|(workload, variant)| find(memloom, workload, variant, &setting, &directory))
            .collect::<Result<_>>()?;
        println!("\nAt {}:", setting.join(" "));
        print_by_variant(&variants, &findings);
        print_by_workload(&variants, &findings);
        survivors.extend(findings.into_iter().filter(|it| !it.is_sound()).map(|it| it.name));
    }
    println!(
        "The programs, and their results for `memloom inject --merge`, are in {}",
        directory.display()
    );
    let names = survivors.join(", ");
    ensure!(survivors.is_empty(), "a flipped bit in protected memory harms {names}");
    Ok(())
}

fn find<'a>(
    memloom: &Memloom,
    workload: &'a Workload,
    variant: &'a Variant,
    setting: &Setting,
    directory: &Path,
) -> Result<Finding<'a>> {
    let name = format!("{}{}-{}", workload.name, setting.concat(), variant.name);
    let objects = directory.join(format!("{name}.objects"));
    let build = workload.build(memloom, &variant.flags(setting), &objects)?;
    std::fs::rename(build.program, directory.join(&name))?;
    std::fs::remove_dir_all(objects)?;
    let samples = if variant.is_plain() { PLAIN_BUILD_SAMPLES } else { PROTECTED_BUILD_SAMPLES };
    // Each thread would record its own shortcuts, so the programs run side by side instead.
    let inject = memloom.command().args(["inject", "--json", "--threads=1", "--exhaustive", &name]);
    let inject = inject.arg(format!("--samples={samples}")).current_dir(directory);
    let json = inject.timeout(TIMEOUT).succeed()?.stdout;
    std::fs::write(directory.join(format!("{name}.json")), &json)?;
    let results: Value = serde_json::from_str(&json)?;
    let campaigns = results["campaigns"].as_array().context("no campaigns")?.clone();
    let finding = Finding { name, workload: workload.name, variant, campaigns };
    eprintln!(
        "campaigns: {}: {}",
        finding.name,
        if finding.is_sound() { "done" } else { "FAILED" }
    );
    Ok(finding)
}

impl Finding<'_> {
    /// Null if the run touches no such memory.
    fn campaign(&self, scope: &str) -> &Value {
        self.campaigns.iter().find(|it| it["scope"] == scope).unwrap_or(&Value::Null)
    }

    fn count(&self, scope: &str, outcomes: &[&str]) -> f64 {
        outcomes.iter().filter_map(|it| self.campaign(scope)["outcomes"][it].as_f64()).sum()
    }

    /// Whether every fault that is read in protected memory was tried, and the codec met it.
    fn is_sound(&self) -> bool {
        let campaign = self.campaign("protected");
        let good: &[&str] = match self.variant.name.starts_with("correct-") {
            true => &["repaired"],
            false => &["repaired", "detected"],
        };
        let is_absent =
            |outcome: &&str| good.contains(outcome) || campaign["outcomes"][outcome] == 0;
        self.variant.is_plain()
            || campaign["method"] == "exhaustive"
                && FAILURES.iter().chain(&["detected"]).all(is_absent)
                && self.count("protected", good) > 0.0
    }
}

fn number(count: f64) -> String {
    if count == 0.0 { "0".to_owned() } else { format!("{count:.2e}") }
}

fn print_by_variant(variants: &[Variant], findings: &[Finding]) {
    let titles = ["build", "classes", "detected", "repaired", "crash", "hang", "silent"];
    let titles = titles.into_iter().chain(["plain memory: crash or hang", "silent"]);
    let row = |variant: &Variant| {
        let own = || findings.iter().filter(|it| it.variant.name == variant.name);
        let sum =
            |scope, outcomes: &[&str]| number(own().map(|it| it.count(scope, outcomes)).sum());
        let classes = own().filter_map(|it| it.campaign("protected")["classes"].as_f64());
        let mut protected = vec![number(classes.sum())];
        let outcomes = ["detected", "repaired"].into_iter().chain(FAILURES);
        protected.extend(outcomes.map(|outcome| sum("protected", &[outcome])));
        if variant.is_plain() {
            protected.fill(String::new());
        }
        let plain = vec![sum("plain", &FAILURES[..2]), sum("plain", &["silent"])];
        [vec![variant.name.clone()], protected, plain].concat()
    };
    println!("\n{}", markdown(titles, variants.iter().map(row)));
    println!(
        "Numbers of faults, summed over the workloads. Protected memory is covered exhaustively."
    );
    println!(
        "Plain memory is estimated, from {PLAIN_BUILD_SAMPLES} samples of each plain build and {PROTECTED_BUILD_SAMPLES} of each other."
    );
}

fn print_by_workload(variants: &[Variant], findings: &[Finding]) {
    let titles = ["workload", "plain build: crash or hang", "silent", "silent, 95%"];
    let titles = titles
        .into_iter()
        .chain(["protected memory: failures", "their plain memory: most failures"]);
    let row = |builds: &[Finding]| {
        let (plain, protected) = (&builds[0], &builds[1..]);
        let bounds = &plain.campaign("plain")["intervals"]["silent"];
        let failures = |scope| protected.iter().map(move |it| it.count(scope, &FAILURES));
        vec![
            plain.workload.to_owned(),
            number(plain.count("plain", &FAILURES[..2])),
            number(plain.count("plain", &["silent"])),
            [0, 1].map(|end| number(bounds[end].as_f64().unwrap_or(0.0))).join(" to "),
            number(failures("protected").sum()),
            number(failures("plain").fold(0.0, f64::max)),
        ]
    };
    println!("\n{}", markdown(titles, findings.chunks(variants.len()).map(row)));
    println!(
        "The last two columns are the sum over the {} protected builds, and the worst of them.",
        variants.len() - 1
    );
}
