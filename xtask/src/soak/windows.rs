//! Random layouts and accesses on each kind of bank. Programs share a file, to save builds.

use super::{LEVELS, Options};
use crate::variant::chosen_or;
use crate::workspace::fresh_directory;
use anyhow::{Result, ensure};
use memloom_testkit::Memloom;
use memloom_testkit::windows::SETTINGS;
use rayon::prelude::*;

const PROGRAMS: usize = 1000;
/// With this many, the default run has each setting at each level.
const PROGRAMS_IN_A_FILE: usize = 12;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/windows")?;
    let seeds: Vec<u32> =
        (options.seed..=u32::MAX).take(options.count.unwrap_or(PROGRAMS)).collect();
    let levels = chosen_or(&options.levels, &LEVELS);
    let settings = SETTINGS.iter().filter(|setting| options.selects(setting.name));
    let ways =
        levels.iter().flat_map(|level| settings.clone().map(move |it| (it, format!("-O{level}"))));
    let files: Vec<_> = seeds.chunks(PROGRAMS_IN_A_FILE).zip(ways.cycle()).collect();
    ensure!(!files.is_empty(), "no program was compared");
    let failures = files.par_iter().with_max_len(1).map(|(seeds, (setting, level))| {
        let (failed, why) = match setting.compare(memloom, level, seeds, &directory) {
            Ok(failed) => (failed, "the results differ".to_owned()),
            Err(error) => (seeds.to_vec(), format!("{error:#}")),
        };
        if !failed.is_empty() {
            println!("--only {} {level}, seeds {failed:?}: {why}", setting.name);
        }
        failed.len()
    });
    let (failed, count) = (failures.sum::<usize>(), seeds.len());
    println!("windows: {} of {count} programs agree with the plain build", count - failed);
    ensure!(failed == 0, "{failed} programs failed; they are in {}", directory.display());
    Ok(())
}
