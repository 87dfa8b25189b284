//! Flips every bit of protected memory at every time, in the real programs.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, WORKLOADS};
use serde_json::Value;

use super::Options;
use crate::variant::{LAYOUTS, Variant, chosen_or};
use crate::workspace::fresh_directory;

const CODECS: [&str; 5] = ["duplicate", "complement", "address", "an", "correct"];
/// For plain memory, where most experiments run to the program's end.
const SAMPLES: &str = "--samples=200";
const TIMEOUT: Duration = Duration::from_hours(1);

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/campaigns")?;
    let mut variants = vec![Variant::plain()];
    let (policies, layouts) =
        (chosen_or(&options.policies, &CODECS), chosen_or(&options.layouts, &LAYOUTS));
    variants.extend(Variant::protected(&policies, &layouts));
    let (mut files, mut survivors) = (Vec::new(), Vec::new());
    for workload in WORKLOADS.iter().filter(|workload| options.selects(workload.name)) {
        for setting in options.settings(&["2"], &["rv32imac"]) {
            for (index, variant) in variants.iter().enumerate() {
                let name = format!("{}{}-{}", workload.name, setting.concat(), variant.name);
                eprintln!("campaigns: {name}");
                let build =
                    workload.build(memloom, &variant.flags(&setting), &directory.join("build"))?;
                std::fs::rename(build.program, directory.join(&name))?;
                let parts = [("plain", SAMPLES), ("protected", "--exhaustive")];
                for (memory, method) in &parts[..if index == 0 { 1 } else { 2 }] {
                    let inject = memloom
                        .command()
                        .args(["inject", "--json", &name, method, "--memory", memory]);
                    let json = inject.current_dir(&directory).timeout(TIMEOUT).succeed()?.stdout;
                    if *memory == "protected"
                        && !is_sound(&json, variant.name.starts_with("correct-"))?
                    {
                        survivors.push(name.clone());
                    }
                    std::fs::write(
                        files.push_mut(directory.join(format!("{name}.{memory}.json"))),
                        json,
                    )?;
                }
            }
        }
    }
    ensure!(!files.is_empty(), "no program was chosen");
    let table = memloom.command().args(["inject", "--merge"]).args(files).succeed()?.stdout;
    println!("{table}\nThe programs and results are in {}", directory.display());
    ensure!(
        survivors.is_empty(),
        "a flipped bit in protected memory harms {}",
        survivors.join(", ")
    );
    Ok(())
}

/// Whether the codec met faults, and none got past it.
fn is_sound(json: &str, must_repair: bool) -> Result<bool> {
    let results: Value = serde_json::from_str(json)?;
    let count =
        |outcome: &str| results["campaigns"][0]["outcomes"][outcome].as_u64().context("no count");
    Ok(count("crash")? + count("hang")? + count("silent")? == 0
        && count("repaired")? + count("detected")? != 0
        && !(must_repair && count("detected")? != 0))
}
