//! The instructions that fusion saves, and the time from editing an instruction to running it.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, Qemu, Workload};

use super::build_time::cpu_seconds_of_children;
use super::report::{geometric_mean, markdown};
use super::{FLAGS, Options};
use crate::fusion::{self, INSTRUCTIONS};
use crate::variant::Variant;
use crate::workspace::fresh_directory;

const EDITS: u32 = 5;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-instructions")?;
    let memloom = memloom.with_cache(directory.join("cache"));
    let titles =
        ["Workload"].into_iter().chain(INSTRUCTIONS).chain(["Plain", "Fused", "Custom", "Saved"]);

    let saved = |ratio: f64| format!("{:.2}%", 100.0 * (1.0 - ratio));
    let (mut rows, mut ratios) = (Vec::new(), Vec::new());
    for workload in options.workloads() {
        eprintln!("Measuring {}", workload.name);
        let directory = directory.join(workload.name);
        let log = directory.join("remarks.log");
        let plain = count(&memloom, workload, &Variant::plain(), &directory)?;
        let variant = fusion::variant(fusion::policies(), &log);
        let fused = count(&memloom, workload, &variant, &directory)?;
        let (output, expected) = (&fused.output, &plain.output);
        ensure!(output == expected, "{} printed\n{output}\nand not\n{expected}", workload.name);
        let (places, ratio) =
            (fusion::places(&log)?, fused.instructions as f64 / plain.instructions as f64);
        let mut row = vec![workload.name.to_owned()];
        row.extend(INSTRUCTIONS.map(|name| places.get(name).unwrap_or(&0).to_string()));
        row.extend([plain.instructions, fused.instructions, fused.custom].map(|it| it.to_string()));
        rows.push([row, vec![saved(ratio)]].concat());
        ratios.push(ratio);
    }
    let blanks = vec![String::new(); INSTRUCTIONS.len() + 3];
    rows.push(
        [vec!["geometric mean".to_owned()], blanks, vec![saved(geometric_mean(&ratios))]].concat(),
    );
    println!("\n## Places fused, and instructions run from main on, rv32imac at -O2\n");
    println!("{}", markdown(titles, rows));
    edit_and_run(&memloom.with_cache(directory.join("empty-cache")), &directory)
}

struct Run {
    output: String,
    instructions: u64,
    custom: u64,
}

/// The simulator counts an emulated instruction as one.
fn count(
    memloom: &Memloom,
    workload: &Workload,
    variant: &Variant,
    directory: &Path,
) -> Result<Run> {
    let build = workload.build(memloom, &variant.flags(&FLAGS), &directory.join(&variant.name))?;
    let run = memloom.command().args(["run", "--stats"]).arg(build.program).succeed()?;
    let figure = |title: &str| {
        let rest = run.stderr.lines().find_map(|line| line.strip_prefix(title))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let instructions = figure("from main").with_context(|| format!("no count in {run}"))?;
    Ok(Run { instructions, custom: figure("emulated:").unwrap_or(0), output: run.stdout })
}

fn edit_and_run(memloom: &Memloom, directory: &Path) -> Result<()> {
    const PROGRAM: &str = "#include <memloom.h>\n#include <stdio.h>\n\
        int main(void) { printf(\"%d\", (int)__builtin_ml_mine(6, 7)); }\n";
    std::fs::write(directory.join("small.c"), PROGRAM)?;
    let mut times = Vec::new();
    for edit in 0..=EDITS {
        let policy = format!(
            "#include <memloom.h>\nstatic int mine(int a, int b) {{ return a * b + {edit}; }}\n\
             ML_INSTRUCTION(mine, ML_R(0x5b, 0, {edit}));\n"
        );
        std::fs::write(directory.join("mine.c"), policy)?;
        let (start, used) = (Instant::now(), cpu_seconds_of_children()?);
        let arguments = ["-O2", "--policy=mine.c", "small.c", "-o", "small.elf"];
        memloom.cc().args(arguments).current_dir(directory).succeed()?;
        let output = Qemu::new(directory.join("small.elf")).succeed()?;
        ensure!(output.stdout == (42 + edit).to_string(), "the edit had no effect: {output}");
        times.push((start.elapsed().as_secs_f64(), cpu_seconds_of_children()? - used));
    }
    let (first, edits) = times.split_at_mut(1);
    edits.sort_by(|one, other| one.0.total_cmp(&other.0));
    println!("## From editing an instruction to the end of a small program on QEMU\n");
    for (name, (elapsed, used)) in
        [("with an empty cache", first[0]), ("median edit", edits[edits.len() / 2])]
    {
        println!("{name}: {elapsed:.2} s, with {used:.2} s of CPU");
    }
    Ok(())
}
