//! Csmith's random programs, each of which prints a checksum of its global variables.

use std::path::Path;

use anyhow::Result;
use memloom_testkit::Tool;
use rayon::prelude::*;

use super::Setting;
use super::case::{Case, Source};

const FLAGS: [&str; 2] = ["-w", "-I/usr/include/csmith"];
/// One program in this many goes to GCC.
const GCC_SHARE: u32 = 4;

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
    csmith.args(["--no-argc", "--seed", &seed.to_string(), "--output"]).arg(&path).succeed()?;

    let (compiler, source) = if is_for_gcc(seed) {
        ("gcc", Source::FileForGcc(path))
    } else {
        ("clang", Source::File(path))
    };
    let setting = &settings[fastrand::Rng::with_seed(seed.into()).usize(..settings.len())];
    Ok(Case::new(&format!("seed-{seed}-{compiler}"), source, setting).with_flags(FLAGS))
}
