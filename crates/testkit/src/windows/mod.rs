//! Generated programs on a register window, compared with their plain builds.

mod layout;
mod program;

use crate::{Memloom, Output, Platform, repository_root};
use anyhow::{Result, ensure};
use std::path::Path;

/// A target, a bank, and perhaps other policies.
#[derive(Clone, Copy)]
pub struct Setting {
    pub name: &'static str,
    platform: Platform,
    /// For both builds.
    flags: &'static str,
    /// A file among the tests, and then more arguments for the build with the window.
    bank: &'static str,
    /// The bank's size.
    bytes: usize,
}

const fn setting(
    name: &'static str,
    (platform, flags): (Platform, &'static str),
    bank: &'static str,
    bytes: usize,
) -> Setting {
    Setting { name, platform, flags, bank, bytes }
}

const RV32: (Platform, &str) = (Platform::Rv32, "");
const RV64: (Platform, &str) = (Platform::Rv64, "");
const AARCH64: (Platform, &str) = (Platform::AArch64, "");

pub const SETTINGS: [Setting; 14] = [
    setting("csrs-rv32", RV32, "csrs.c", 256),
    setting("csrs-rv64", RV64, "csrs.c", 512),
    setting("instructions-rv32", RV32, "instructions.c", 512),
    setting("instructions-rv64", RV64, "instructions.c", 512),
    setting("narrow-csrs-rv64", RV64, "narrow_csrs.c", 64),
    setting("integers-rv32", (Platform::Rv32, "-msave-restore"), "integers.c", 40),
    setting("integers-rv64", RV64, "integers.c", 80),
    setting("narrow-integers-rv64", RV64, "narrow_integers.c", 40),
    setting("integers-aarch64", AARCH64, "integers.c", 72),
    setting("floats-rv32", (Platform::Rv32, "-march=rv32imafdc"), "floats.c", 96),
    setting("floats-aarch64", AARCH64, "floats.c", 64),
    setting("integers-encoded", RV32, "integers.c --policy=duplicate", 40),
    setting("csrs-encoded", RV32, "csrs.c --policy=an", 256),
    setting("integers-lto", (Platform::Rv64, "-flto"), "integers.c", 80),
];

impl Setting {
    /// Builds a program for each seed, all in one file, and returns the seeds whose results differ.
    pub fn compare(
        self,
        memloom: &Memloom,
        level: &str,
        seeds: &[u32],
        directory: &Path,
    ) -> Result<Vec<u32>> {
        let stem = format!("{}{level}-{}", self.name, seeds[0]);
        let source = directory.join(format!("{stem}.c"));
        std::fs::write(&source, program::source(seeds, self.bytes))?;
        let run = |suffix: &str, more: &[String]| -> Result<Output> {
            let program = directory.join(format!("{stem}.{suffix}"));
            let cc = memloom.cc().args(self.platform.flags()).args(self.flags.split_whitespace());
            let cc = cc.args(["-w", "-fno-strict-aliasing", "-ffp-contract=off"]).args(more);
            cc.arg(&source).arg("-o").arg(&program).succeed()?;
            self.platform.run(program).succeed()
        };
        let mut words = self.bank.split(' ');
        let banks = repository_root().join("crates/memloom/tests/windows/banks");
        let policy = format!("--policy={}", banks.join(words.next().unwrap_or_default()).display());
        let more = words.chain([level, "-DDETACHED"]);
        // LLVM's own outliner fails the verifier where a block ends with its call, also in plain builds.
        let more =
            more.chain(["-mllvm", "-verify-machineinstrs"].into_iter().filter(|_| level != "-Oz"));
        let more: Vec<String> = more.map(String::from).chain([policy]).collect();
        let outputs = [run("plain", &["-O0".to_owned()])?, run("window", &more)?];
        let [expected, found] = outputs.map(|output| output.stdout + &output.stderr);
        let counts = [&expected, &found].map(|text| text.lines().count());
        ensure!(
            counts == [seeds.len(); 2],
            "{stem}: not one line for each program:\n{expected}{found}"
        );
        let pairs = expected.lines().zip(found.lines()).zip(seeds);
        Ok(pairs
            .filter(|((expected, found), _)| expected != found)
            .map(|(_, &seed)| seed)
            .collect())
    }
}
