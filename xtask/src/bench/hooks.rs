//! What one ring-buffer hook costs on x86-64, against SanitizerCoverage with the same hook.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, Platform, Tool, Workload, repository_root};

use super::report::Table;
use super::{FLAGS, Options};
use crate::workspace::fresh_directory;

/// How often the programs take turns. Each repeats its workload itself too.
const TURNS: usize = 7;

#[derive(Clone, Copy)]
enum Hook {
    None,
    /// A policy, by its file.
    Memloom(&'static str),
    Coverage,
}

/// With whether it is built with full LTO.
const VARIANTS: [(&str, Hook, bool); 7] = [
    ("plain", Hook::None, false),
    ("memloom", Hook::Memloom("policy.c"), false),
    ("memloom, LTO", Hook::Memloom("policy.c"), true),
    ("SanCov", Hook::Coverage, false),
    ("SanCov, LTO", Hook::Coverage, true),
    ("one store", Hook::Memloom("floor.c"), false),
    ("plain, LTO", Hook::None, true),
];

#[derive(Clone, Copy)]
struct Round {
    seconds: f64,
    accesses: f64,
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-hooks")?;
    let row = |workload: &Workload| Ok((workload.name, measure(memloom, workload, &directory)?));
    let rows = options.workloads().iter().map(row).collect::<Result<_>>()?;

    let mut table = Table::new("workload", rows, |row| row.0);
    let mut add = |title: &str, value: &dyn Fn(&[Round]) -> f64| {
        table.with_mean(title, 2, |(_, rounds)| value(rounds))
    };
    add("plain, ms", &|row| 1e3 * row[0].seconds);
    let [own, own_with_lto, coverage, coverage_with_lto, _, plain_with_lto] =
        [1, 2, 3, 4, 5, 6].map(|at| add(VARIANTS[at].0, &|row| row[at].seconds / row[0].seconds));
    add("count, memloom", &|row| row[1].accesses / row[3].accesses);
    add("count, SanCov LTO", &|row| row[4].accesses / row[3].accesses);
    table.print();
    println!("CPU time as a ratio to the plain build's, of the best round in {TURNS} turns.");
    println!("The ring's counts are ratios to SanCov's. \"One store\" is a hook that only stores");
    println!("the address in one place, so no ring can be faster. SanCov with LTO loses accesses:");
    println!(
        "the link trusts what was inferred about a function's effects before it had callbacks,"
    );
    println!(
        "so a caller keeps the ring's index in a register and overwrites its callees' entries."
    );
    for (name, ratio, plain) in [("Without", own, 1.0), ("With", own_with_lto, plain_with_lto)] {
        println!(
            "{name} LTO, memloom is {:.2} times as fast as SanCov and {:.2} times as fast as SanCov with LTO. To the plain build of its kind it adds {:.2} of what that adds.",
            coverage / ratio,
            coverage_with_lto / ratio,
            (ratio - plain) / (coverage_with_lto - plain_with_lto)
        );
    }
    Ok(())
}

fn build(
    memloom: &Memloom,
    workload: &Workload,
    (hook, has_lto): (Hook, bool),
    directory: &Path,
) -> Result<PathBuf> {
    std::fs::create_dir_all(directory)?;
    let sources = repository_root().join("xtask/src/bench/ring");
    let common = [&FLAGS, Platform::X86_64.flags(), &["-Qunused-arguments"]].concat();
    let lto = has_lto.then_some("-flto");
    let object = |name: &str, lto: Option<&str>| -> Result<String> {
        let object = directory.join(name).with_extension("o");
        let compiler = memloom.cc().args(&common).args(lto).arg("-c").arg(sources.join(name));
        compiler.arg("-o").arg(&object).succeed()?;
        Ok(object.display().to_string())
    };
    let mut flags: Vec<String> = common.iter().copied().chain(lto).map(str::to_owned).collect();
    flags.extend([object("repeat.c", None)?, "-Wl,--wrap=main".to_owned()]);
    match hook {
        Hook::None => {}
        Hook::Memloom(file) => flags.push(format!("--policy={}", sources.join(file).display())),
        Hook::Coverage => flags.extend([
            object("coverage.c", lto)?,
            "-fsanitize-coverage=func,trace-loads,trace-stores".to_owned(),
            "-fno-sanitize-link-runtime".to_owned(),
        ]),
    }
    Ok(workload.build(memloom, &flags, directory)?.program)
}

/// The best round of each variant.
fn measure(memloom: &Memloom, workload: &Workload, parent: &Path) -> Result<Vec<Round>> {
    eprintln!("Measuring {}", workload.name);
    let programs = VARIANTS.iter().enumerate().map(|(index, &(_, hook, has_lto))| {
        let directory = parent.join(workload.name).join(index.to_string());
        build(memloom, workload, (hook, has_lto), &directory)
    });
    let programs: Vec<PathBuf> = programs.collect::<Result<_>>()?;
    let expected = Tool::new(&programs[0]).succeed()?.stdout;
    let mut best = vec![Round { seconds: f64::MAX, accesses: 0.0 }; programs.len()];
    for _ in 0..TURNS {
        for (program, best) in programs.iter().zip(&mut best) {
            let output = Tool::new(program).succeed()?;
            ensure!(output.stdout == expected, "the plain build printed\n{expected}\nbut {output}");
            let (seconds, accesses) = output.stderr.trim().split_once(' ').context("no time")?;
            let round = Round { seconds: seconds.parse()?, accesses: accesses.parse()? };
            if round.seconds < best.seconds {
                *best = round;
            }
        }
    }
    Ok(best)
}
