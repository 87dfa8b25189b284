//! Csmith's random programs, each of which prints a checksum of its global variables.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, Tool, repository_root};
use rayon::prelude::*;

use super::case::{Case, Finding, Source, Verdict};
use super::{ARCHITECTURES, CSMITH_PROGRAMS, LEVELS, Options, Setting, conclude, run_cases};
use crate::variant::{LAYOUTS, SHIPPED_CODECS, Variant, chosen_or};
use crate::workspace::fresh_directory;

const FLAGS: [&str; 2] = ["-w", "-I/usr/include/csmith"];
/// One program in this many goes to GCC.
const GCC_SHARE: u32 = 4;
/// One in this many has Csmith's usual size. The others take a tenth of the time.
const LARGE_SHARE: u32 = 25;
const SMALL: [&str; 4] = ["--max-funcs", "3", "--max-block-depth", "3"];

/// Each program gets one of the variants, until enough have been compared.
pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/csmith")?;
    let settings = options.settings(&LEVELS, &ARCHITECTURES);
    let (for_any, for_clang) = variants(options);
    let variants: Vec<Variant> = for_any.iter().cloned().chain(for_clang).collect();
    let findings = until_enough(options.seed..=u32::MAX, options, |seeds| {
        let cases = std::iter::zip(&seeds, cases(seeds.clone(), &settings, &directory)?);
        let cases = cases.map(|(&seed, case)| {
            let count = if is_for_gcc(seed) { for_any.len() } else { variants.len() };
            case.with_one_variant(fastrand::Rng::with_seed(!u64::from(seed)).usize(..count))
        });
        run_cases(memloom, "csmith", &cases.collect::<Vec<_>>(), &variants, &directory)
    })?;
    let mut passed = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.verdict == Verdict::Passed) {
        *passed.entry(&finding.variant).or_insert(0) += 1;
    }
    passed.iter().for_each(|(variant, count)| println!("{count:6} passed under {variant}"));
    conclude("csmith", &findings, &directory)
}

/// Those that work on any object, and those that need the plugin.
fn variants(options: &Options) -> (Vec<Variant>, Vec<Variant>) {
    let mut for_any = Variant::protected(
        &chosen_or(&options.policies, &SHIPPED_CODECS),
        &chosen_or(&options.layouts, &LAYOUTS),
    );
    if !options.policies.is_empty() {
        return (for_any, Vec::new());
    }
    let file =
        |option: &str, path: &str| format!("{option}={}", repository_root().join(path).display());
    let policy = |path: &str| file("--policy", path);
    let [duplicate, an] = [&["duplicate"], &["an"]].map(|it| Variant::protected(it, &LAYOUTS));
    let features = [
        (
            "hooks",
            vec![
                policy("xtask/src/soak/reread.c"),
                file("--include", "xtask/src/soak/one_store.h"),
            ],
        ),
        ("context", vec![policy("xtask/src/soak/depth.c")]),
        ("fusion", vec![policy("crates/memloom/tests/instructions/arithmetic.c")]),
    ];
    let mut for_clang = vec![duplicate[0].shared(), an[1].shared()];
    for (name, own) in features {
        for_clang.push(duplicate[0].with(name, &own));
        for_clang.push(Variant::with_options(name, own));
    }
    for_clang.push(Variant::with_options("sladdi", vec!["--policy=sladdi".to_owned()]));
    // The default, for which most is optimised, gets a larger share.
    for_clang.extend([0; 4].map(|layout| duplicate[layout].clone()));
    for_any.extend(super::machine_hooks::variants());
    (for_any, for_clang)
}

/// Has `compare` take more seeds for each program that it skips, since some never end.
pub fn until_enough(
    mut seeds: impl Iterator<Item = u32>,
    options: &Options,
    compare: impl Fn(Vec<u32>) -> Result<Vec<Finding>>,
) -> Result<Vec<Finding>> {
    let (mut findings, mut wanted) = (Vec::new(), options.count.unwrap_or(CSMITH_PROGRAMS));
    while wanted > 0 {
        let more = compare(seeds.by_ref().take(wanted).collect())?;
        wanted = more.iter().filter(|finding| finding.verdict == Verdict::Skipped).count();
        ensure!(wanted < more.len() || wanted < 10, "no plain build works");
        findings.extend(more);
    }
    Ok(findings)
}

pub fn cases(seeds: Vec<u32>, settings: &[Setting], directory: &Path) -> Result<Vec<Case>> {
    // Without this file Csmith writes one that describes the host.
    std::fs::write(directory.join("platform.info"), "integer size = 4\npointer size = 4\n")?;
    seeds.into_par_iter().map(|seed| generate(seed, settings, directory)).collect()
}

pub fn is_for_gcc(seed: u32) -> bool {
    seed.is_multiple_of(GCC_SHARE)
}

/// The seed picks program, compiler and setting, so adding `--seed S --count 1` repeats a case.
fn generate(seed: u32, settings: &[Setting], directory: &Path) -> Result<Case> {
    let path = directory.join(format!("seed-{seed}.c"));
    let csmith = Tool::new("csmith").current_dir(directory);
    let csmith = csmith.args(SMALL.into_iter().filter(|_| !seed.is_multiple_of(LARGE_SHARE)));
    csmith.args(["--no-argc", "--seed", &seed.to_string(), "--output"]).arg(&path).succeed()?;

    let (compiler, source) = if is_for_gcc(seed) {
        ("gcc", Source::FileForGcc(path))
    } else {
        ("clang", Source::File(path))
    };
    let setting = &settings[fastrand::Rng::with_seed(seed.into()).usize(..settings.len())];
    Ok(Case::new(&format!("seed-{seed}-{compiler}"), source, setting)
        .with_flags(FLAGS)
        .perhaps_endless())
}
