//! Programs with fused instructions must print what their plain builds do, on QEMU.

mod random;

use std::path::Path;

use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, WORKLOADS};

use super::case::{Case, Finding, Source, Verdict};
use super::{ARCHITECTURES, LEVELS, Options, conclude, csmith, run_cases};
use crate::fusion;
use crate::workspace::fresh_directory;

const RANDOM_POLICIES: usize = 40;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    type Part = fn(&Memloom, &Options, &Path, &Path) -> Result<Vec<Finding>>;
    let parts: [(&str, Part); 3] =
        [("workloads", workloads), ("csmith", csmith_programs), ("policies", random_policies)];
    for (name, part) in parts.into_iter().filter(|(name, _)| options.selects(name)) {
        let directory = fresh_directory(&format!("soak/instructions-{name}"))?;
        let log = directory.join("remarks.log");
        let findings = part(memloom, options, &directory, &log)?;
        conclude(&format!("instructions, {name}"), &findings, &directory)?;
        let places = fusion::places(&log)?;
        let known = fusion::INSTRUCTIONS
            .iter()
            .filter_map(|&it| Some(format!(", {} {it}", places.get(it)?)));
        println!("  {} places fused{}", places.values().sum::<usize>(), known.collect::<String>());
        ensure!(!places.is_empty(), "nothing was fused");
    }
    Ok(())
}

fn workloads(
    memloom: &Memloom,
    options: &Options,
    directory: &Path,
    log: &Path,
) -> Result<Vec<Finding>> {
    let settings = options.settings(&["2"], &["rv32imac", "rv64imafdc"]);
    let cases = WORKLOADS.iter().flat_map(|&workload| {
        settings.iter().map(move |it| Case::new(workload.name, Source::Workload(workload), it))
    });
    let variant = fusion::variant(fusion::policies(), log);
    run_cases(memloom, "workloads", &cases.collect::<Vec<_>>(), &[variant], directory)
}

fn csmith_programs(
    memloom: &Memloom,
    options: &Options,
    directory: &Path,
    log: &Path,
) -> Result<Vec<Finding>> {
    let settings = options.settings(&LEVELS, &ARCHITECTURES);
    let variants = [fusion::variant(fusion::policies(), log)];
    let seeds = (options.seed..=u32::MAX).filter(|&seed| !csmith::is_for_gcc(seed));
    csmith::until_enough(seeds, options, |seeds| {
        let cases = csmith::cases(seeds, &settings, directory)?;
        run_cases(memloom, "csmith", &cases, &variants, directory)
    })
}

fn random_policies(
    memloom: &Memloom,
    options: &Options,
    directory: &Path,
    log: &Path,
) -> Result<Vec<Finding>> {
    let settings = options.settings(&["0", "2", "s"], &["rv32imac", "rv64imac_zba_zbb_zbs"]);
    let mut findings = Vec::new();
    for seed in (options.seed..=u32::MAX).take(options.count.unwrap_or(RANDOM_POLICIES)) {
        let setting = &settings[seed as usize % settings.len()];
        let [policy, program] =
            ["policy", "program"].map(|it| directory.join(format!("{it}-{seed}.c")));
        let texts = random::policy_and_program(seed, setting[1].contains("rv64"));
        std::fs::write(&policy, texts.0)?;
        std::fs::write(&program, texts.1)?;
        let case = Case::new(&format!("seed-{seed}"), Source::File(program), setting);
        let variant = fusion::variant(vec![format!("--policy={}", policy.display())], log);
        let found = case.with_flags(["-w", "-fwrapv"]).run(memloom, &[variant], directory)?;
        for finding in found.iter().filter(|finding| finding.verdict != Verdict::Passed) {
            ensure!(finding.verdict != Verdict::Skipped, "{finding}");
            println!("\n{finding}");
        }
        findings.extend(found);
    }
    Ok(findings)
}
