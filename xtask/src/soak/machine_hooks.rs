//! Random programs under machine-level hooks that check each load against a model of memory.

use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, repository_root};

use super::{ARCHITECTURES, LEVELS, Options, csmith, run_cases, summarise};
use crate::variant::Variant;
use crate::workspace::fresh_directory;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/machine-hooks")?;
    let model = repository_root().join("crates/memloom/tests/machine_hooks/model.c");
    let hooks = [format!("--policy={}", model.display()), "--hook-level=machine".to_owned()];
    let encoded = hooks.iter().cloned().chain(["--policy=complement".to_owned()]);
    let variants = [
        Variant::with_options("hooks", hooks.to_vec()),
        Variant::with_options("hooks-complement", encoded.collect()),
    ];
    let cases =
        csmith::cases(options.seeds(), &options.settings(&LEVELS, &ARCHITECTURES), &directory)?;
    let findings = run_cases(memloom, "machine hooks", &cases, &variants, &directory)?;
    println!("{}", summarise("machine hooks", &findings, &directory)?);
    ensure!(!findings.iter().any(|finding| finding.verdict.is_failure()), "some cases failed");
    Ok(())
}
