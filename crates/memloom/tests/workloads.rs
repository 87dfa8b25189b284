//! Real programs, protected, print on stock QEMU what their plain builds print, and the audit
//! finds no access missed. `cargo xtask soak workloads` runs every combination of flags.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Trial};
use memloom_testkit::{Memloom, Output, Qemu, WORKLOADS, Workload};
use tempfile::TempDir;

const FOR_EVERY_WORKLOAD: &str = "-O2 --policy=duplicate";

/// Each level, architecture and kind of link at least once, on workloads that build quickly.
const SAMPLES: &[(&str, &str)] = &[
    ("lua", "-Oz -g --policy=complement"),
    ("zlib", "-O2 --policy=complement"),
    ("zlib", "-O2 -flto=thin --policy=duplicate"),
    ("lz4", "-O0 -march=rv32im --policy=complement"),
    ("bzip2", "-Os -march=rv32i --policy=duplicate"),
    ("littlefs", "-O0 -g --policy=duplicate"),
    ("littlefs", "-O2 -flto --policy=duplicate"),
    ("monocypher", "-Oz -march=rv32im --policy=duplicate"),
    ("ml-kem", "-O3 -g -march=rv32i --policy=complement"),
];

/// A workload's output does not depend on its flags, so the quickest plain build serves for all.
const REFERENCE_FLAGS: &str = "-O0";

struct Subject {
    workload: Workload,
    reference: OnceLock<Result<Output>>,
}

impl Subject {
    fn check(&self, flags: &str) -> Result<()> {
        let reference = self.reference.get_or_init(|| {
            let (_directory, program) = self.build(REFERENCE_FLAGS)?;
            Qemu::new(program).succeed()
        });
        let reference = reference.as_ref().map_err(|error| anyhow!("plain build: {error:#}"))?;

        let (_directory, program) = self.build(flags)?;
        Qemu::new(&program).run()?.expect_same_as(reference)?;
        memloom().expect_clean_audit(&program)?;
        Ok(())
    }

    fn build(&self, flags: &str) -> Result<(TempDir, PathBuf)> {
        let directory = TempDir::new()?;
        let flags: Vec<_> = flags.split(' ').collect();
        let build = self.workload.build(&memloom(), &flags, directory.path())?;
        Ok((directory, build.program))
    }
}

fn memloom() -> Memloom {
    Memloom::new(env!("CARGO_BIN_EXE_memloom"))
}

fn main() -> Result<()> {
    let mut cases: Vec<_> =
        WORKLOADS.iter().map(|workload| (workload.name, FOR_EVERY_WORKLOAD)).collect();
    cases.extend(SAMPLES);
    // SQLite is one file that takes as long as all the rest, so they should run beside it.
    cases.sort_by_key(|&(name, _)| name != "sqlite");

    let mut subjects = HashMap::new();
    let mut trials = Vec::new();
    for (name, flags) in cases {
        let unbuilt = Subject { workload: Workload::named(name)?, reference: OnceLock::new() };
        let subject = Arc::clone(subjects.entry(name).or_insert(Arc::new(unbuilt)));
        let check = move || subject.check(flags).map_err(|error| format!("{error:#}").into());
        trials.push(Trial::test(format!("{name} {flags}"), check));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
