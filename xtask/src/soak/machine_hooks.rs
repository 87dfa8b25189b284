//! Random programs under machine-level hooks that check each load against a model of memory.

use anyhow::Result;
use memloom_testkit::{Memloom, repository_root};

use super::{ARCHITECTURES, LEVELS, Options, conclude, csmith, run_cases};
use crate::variant::Variant;
use crate::workspace::fresh_directory;

pub fn variants() -> [Variant; 2] {
    let model = repository_root().join("crates/memloom/tests/machine_hooks/model.c");
    let options = vec![format!("--policy={}", model.display()), "--hook-level=machine".to_owned()];
    let hooks = Variant::with_options("machine-hooks", options);
    [hooks.with("complement", &["--policy=complement"]), hooks]
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/machine-hooks")?;
    let cases =
        csmith::cases(options.seeds(), &options.settings(&LEVELS, &ARCHITECTURES), &directory)?;
    let findings = run_cases(memloom, "machine hooks", &cases, &variants(), &directory)?;
    conclude("machine hooks", &findings, &directory)
}
