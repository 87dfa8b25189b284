//! Register windows. The files in `programs/` and `refusals/` whose names start with `window` test them too.

use crate::sandbox::{Sandbox, memloom};
use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::windows::{SETTINGS, Setting};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (index, setting) in (0..).zip(SETTINGS) {
        let name = format!("windows::generated {}", setting.name);
        trials.push(crate::trial(name, move |sandbox| generated(sandbox, setting, index)));
    }
    trials
}

fn generated(sandbox: &Sandbox, setting: Setting, index: u32) -> Result<()> {
    let level = ["-O2", "-O0", "-Os"][index as usize % 3];
    let seeds = [2 * index, 2 * index + 1];
    let failed = setting.compare(&memloom(), level, &seeds, &sandbox.path(""))?;
    ensure!(failed.is_empty(), "at {level} the seeds {failed:?} differ from the plain build");
    Ok(())
}
