//! Encoded memory: instructions, size and build time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memloom_sim::Outcome;
use memloom_testkit::{DEMO, Elf, Memloom, Workload};
use rayon::prelude::*;

use super::build_time::{BuildTime, timed_build};
use super::report::{Table, geometric_mean, markdown};
use super::size::Size;
use super::{Options, TIMING_ROUNDS, simulate};
use crate::variant::{LAYOUTS, SHIPPED_CODECS, Variant, chosen_or};
use crate::workspace::fresh_directory;

/// The programs whose profiles steer the optimisations. Nobody looks into those of the others.
const TUNED_ON: [&str; 10] =
    ["lua", "zlib", "bzip2", "monocypher", "crc", "base64", "json", "lists", "filters", "matrix"];

/// The first variants. The other codecs and layouts follow.
const PLAIN: usize = 0;
const PROTECTED: usize = 1;
const TUNED: usize = 2;
const SHARED: usize = 3;

/// One build of one workload.
struct Measurement {
    run: Outcome,
    size: Size,
    build_time: BuildTime,
}

/// A measurement for each variant.
struct Row {
    workload: Workload,
    builds: Vec<Measurement>,
}

type Quantity = fn(&Measurement) -> f64;
const INSTRUCTIONS: Quantity = |build| build.run.program.instructions as f64;
const CODE: Quantity = |build| build.size.code as f64;

impl Row {
    fn ratio(&self, quantity: Quantity, variant: usize, baseline: usize) -> f64 {
        quantity(&self.builds[variant]) / quantity(&self.builds[baseline])
    }

    /// The ratio of instructions if each of a baseline's loads and stores added this many.
    fn bound(&self, baseline: usize, per_load: f64, per_store: f64) -> f64 {
        let counts = &self.builds[baseline].run.program;
        let added = per_load * counts.loads as f64 + per_store * counts.stores as f64;
        1.0 + added / counts.instructions as f64
    }
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench")?;
    let memloom = memloom.with_cache(directory.join("cache"));
    let rounds = if options.quick { 1 } else { TIMING_ROUNDS };
    let mut variants = vec![Variant::plain()];
    variants.extend(Variant::protected(
        &chosen_or(&options.policies, &SHIPPED_CODECS),
        &chosen_or(&options.layouts, &LAYOUTS),
    ));
    let tuned = Variant::with_options("tuned", vec!["--tuned".to_owned()]);
    variants.splice(TUNED..TUNED, [tuned, variants[PROTECTED].shared()]);

    // A small program fills the empty cache, and a second build of it shows what that cost.
    let build = |variant| timed_build(&memloom, &DEMO, variant, &directory).map(|(_, time)| time);
    build(&variants[PLAIN])?;
    let (cold, warm) = (build(&variants[PROTECTED])?, build(&variants[PROTECTED])?);

    let mut rows = Vec::new();
    let all: Vec<_> = Workload::all().collect();
    for &workload in if options.workloads.is_empty() { &all } else { &options.workloads } {
        eprintln!("Measuring {}", workload.name);
        let builds = measure(&memloom, &workload, &variants, rounds, &directory)?;
        rows.push(Row { workload, builds });
    }

    println!("\n## {}: ratios to the plain build, rv32imac at -O2", variants[PROTECTED].name);
    let (tuned_on, held_out) = rows.iter().partition(|it| TUNED_ON.contains(&it.workload.name));
    print_instructions("held out", held_out);
    print_instructions("tuned on", tuned_on);
    let (kernels, real): (_, Vec<_>) = rows.iter().partition(|row| row.workload.is_kernel());
    print_sizes("real program", real.clone());
    print_sizes("kernel", kernels);
    print_build_times(real);
    println!(
        "Best of {rounds}, {} files at a time. A small program takes {:.2} s of CPU time with an \
         empty cache, and then {:.2} s.",
        rayon::current_num_threads(),
        cold.cpu,
        warm.cpu
    );
    print_overview(&variants, &rows);
    eprintln!("\nThe programs are in {}", directory.display());
    Ok(())
}

/// Only the first two variants have the machine to themselves, so only their build times mean
/// anything.
fn measure(
    memloom: &Memloom,
    workload: &Workload,
    variants: &[Variant],
    rounds: usize,
    directory: &Path,
) -> Result<Vec<Measurement>> {
    let (timed, others) = variants.split_at(2);
    // The variants take turns, so that a busy spell of the machine slows them alike.
    let build_each = || -> Result<Vec<_>> {
        timed.iter().map(|variant| timed_build(memloom, workload, variant, directory)).collect()
    };
    let mut builds = build_each()?;
    for _ in 1..rounds {
        for ((_, best), (_, time)) in builds.iter_mut().zip(build_each()?) {
            *best = best.least(time);
        }
    }

    let others =
        others.par_iter().map(|variant| timed_build(memloom, workload, variant, directory));
    builds.extend(others.collect::<Result<Vec<_>>>()?);

    let run = |(program, build_time): (PathBuf, BuildTime)| {
        let elf = Elf::read(&program)?;
        let (run, output) = simulate(&program, &elf)
            .with_context(|| format!("cannot measure {}", program.display()))?;
        Ok((program, output, Measurement { run, size: Size::of(&elf), build_time }))
    };
    let runs: Vec<_> = builds.into_par_iter().map(run).collect::<Result<_>>()?;
    let expected = &runs[0].1;
    for (program, output, _) in &runs {
        ensure!(
            output == expected,
            "{} printed\n{output}\nbut the plain build printed\n{expected}",
            program.display()
        );
    }
    Ok(runs.into_iter().map(|(_, _, measurement)| measurement).collect())
}

fn table<'a>(title: &str, rows: Vec<&'a Row>) -> Table<&'a Row> {
    Table::new(title, rows, |row| row.workload.name)
}

fn plain_and_ratio(table: &mut Table<&Row>, [plain, title]: [&str; 2], unit: f64, of: Quantity) {
    table.amount(plain, 1, |row| of(&row.builds[PLAIN]) / unit);
    table.ratio(title, |row| row.ratio(of, PROTECTED, PLAIN));
}

fn print_instructions(title: &str, rows: Vec<&Row>) {
    let mut table = table(title, rows);
    plain_and_ratio(&mut table, ["plain, millions", "instructions"], 1e6, INSTRUCTIONS);
    table.ratio("floor", |row| row.bound(PLAIN, 2.0, 1.0));
    table.ratio("midpoint", |row| row.bound(PLAIN, 2.5, 1.5));
    table.ratio("ceiling", |row| row.bound(PLAIN, 3.0, 2.0));
    table.ratio("to `--tuned`", |row| row.ratio(INSTRUCTIONS, PROTECTED, TUNED));
    table.ratio("its floor", |row| row.bound(TUNED, 2.0, 1.0));
    table.ratio("its midpoint", |row| row.bound(TUNED, 2.5, 1.5));
    table.print();
}

fn print_sizes(title: &str, rows: Vec<&Row>) {
    let mut table = table(title, rows);
    plain_and_ratio(&mut table, ["plain code, KiB", "code"], 1024.0, CODE);
    table.ratio("code, shared", |row| row.ratio(CODE, SHARED, PLAIN));
    table.ratio("instructions, shared", |row| row.ratio(INSTRUCTIONS, SHARED, PLAIN));
    table.amount("runtime, KiB", 1, |row| row.builds[PROTECTED].size.runtime as f64 / 1024.0);
    table.ratio("image", |row| row.ratio(|it| it.size.image as f64, PROTECTED, PLAIN));
    table.ratio("RAM", |row| row.ratio(|it| it.size.static_ram as f64, PROTECTED, PLAIN));
    let start_up = |row: &&Row| row.builds[PROTECTED].run.start_up.instructions as f64 / 1e6;
    table.amount("start-up, millions", 1, start_up);
    table.print();
}

fn print_build_times(rows: Vec<&Row>) {
    let mut table = table("real program", rows);
    plain_and_ratio(&mut table, ["plain CPU, s", "build CPU time"], 1.0, |it| it.build_time.cpu);
    plain_and_ratio(&mut table, ["plain wall, s", "build wall time"], 1.0, |it| it.build_time.wall);
    table.print();
}

/// A row for each protected variant.
fn print_overview(variants: &[Variant], rows: &[Row]) {
    let protected = || (PROTECTED..variants.len()).filter(|&variant| variant != TUNED);
    let mut titles = vec!["variant".to_owned()];
    let mut lines: Vec<_> = protected().map(|at| vec![variants[at].name.clone()]).collect();
    for (group, is_kernel) in [("real programs", false), ("kernels", true)] {
        let rows: Vec<_> = rows.iter().filter(|it| it.workload.is_kernel() == is_kernel).collect();
        if rows.is_empty() {
            continue;
        }
        for (title, quantity) in [("instructions", INSTRUCTIONS), ("code", CODE)] {
            titles.push(format!("{title}, {group}"));
            for (line, variant) in lines.iter_mut().zip(protected()) {
                let ratios = rows.iter().map(|row| row.ratio(quantity, variant, PLAIN));
                line.push(format!("{:.2}", geometric_mean(&ratios.collect::<Vec<_>>())));
            }
        }
    }
    println!("\n## Geometric means by codec and layout\n\n{}", markdown(titles, lines));
}
