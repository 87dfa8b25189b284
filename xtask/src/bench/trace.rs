//! What recording a trace costs on x86-64, against Valgrind's Lackey, and what reading one does.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, Output, Tool, Workload, repository_root};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::Value;

use super::build_time::cpu_seconds_of_children;
use super::report::Table;
use super::{FLAGS, Options, TIMING_ROUNDS};
use crate::workspace::fresh_directory;

const TARGET: &str = "--target=x86_64-linux-gnu";
const LONG_TRACE_ACCESSES: u64 = 1_000_000_000;
const MEMORY_LIMIT_BYTES: u64 = 1 << 30;

/// Each with its number of decimals.
const COLUMNS: [(&str, usize); 9] = [
    ("accesses, millions", 1),
    ("Lackey's, millions", 1),
    ("plain, ms", 1),
    ("traced, ms", 0),
    ("Lackey, s", 1),
    ("times as fast", 0),
    ("bytes per access", 2),
    ("with values", 2),
    ("summary, ns per access", 0),
];

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-trace")?;
    if !options.quick {
        long_trace(memloom, &directory)?;
    }
    let row = |workload: &Workload| Ok((workload.name, measure(memloom, workload, &directory)?));
    let rows = options.workloads().iter().map(row).collect::<Result<_>>()?;

    let mut table = Table::new("workload", rows, |row| row.0);
    for (index, (title, decimals)) in COLUMNS.into_iter().enumerate() {
        table.with_mean(title, decimals, |(_, figures)| figures[index]);
    }
    table.print();
    println!(
        "Times are user and system time: Lackey's of one run, the others the best of {TIMING_ROUNDS}."
    );
    println!("Both write to a file. Lackey also sees spills and the C library, and its log has a");
    println!("line for each instruction besides those for the accesses that are counted here.");
    Ok(())
}

/// With the CPU time, in seconds.
fn timed(tool: Tool) -> Result<(Output, f64)> {
    let before = cpu_seconds_of_children()?;
    let output = tool.succeed()?;
    Ok((output, cpu_seconds_of_children()? - before))
}

fn best_time(tool: impl Fn() -> Tool, expected: &Output) -> Result<f64> {
    (0..TIMING_ROUNDS).try_fold(f64::MAX, |best, _| {
        let (output, seconds) = timed(tool())?;
        output.expect_same_as(expected).map(|()| best.min(seconds))
    })
}

fn summary(memloom: &Memloom, trace: &Path) -> Tool {
    memloom.command().args(["trace", "summary", "--json"]).arg(trace)
}

/// Returns the summary, and the number of accesses.
fn parse(output: &Output) -> Result<(Value, u64)> {
    let summary: Value = serde_json::from_str(&output.stdout)?;
    ensure!(summary["cut_short"] == false, "{output}");
    let count = |name: &str| summary[name].as_u64().context("the summary lacks a count");
    let accesses = count("loads")? + count("stores")?;
    Ok((summary, accesses))
}

fn measure(memloom: &Memloom, workload: &Workload, parent: &Path) -> Result<[f64; COLUMNS.len()]> {
    eprintln!("Measuring {}", workload.name);
    let directory = parent.join(workload.name);
    let build = |name: &str, policy: &[&str]| {
        let flags = [&FLAGS, &[TARGET][..], policy].concat();
        workload.build(memloom, &flags, &directory.join(name)).map(|build| build.program)
    };
    let plain = build("plain", &[])?;
    let expected = Tool::new(&plain).succeed()?;
    let plain_seconds = best_time(|| Tool::new(&plain), &expected)?;

    let record = |policy: &str| -> Result<_> {
        let program = build(policy, &[&format!("--policy={policy}")])?;
        let trace = directory.join(policy).with_extension("mltrace");
        let seconds = best_time(|| Tool::new(&program).env("MEMLOOM_TRACE", &trace), &expected)?;
        let (output, summary_seconds) = timed(summary(memloom, &trace))?;
        let accesses = parse(&output)?.1 as f64;
        Ok((accesses, seconds, trace.metadata()?.len() as f64 / accesses, summary_seconds))
    };
    let (accesses, seconds, bytes, summary_seconds) = record("trace")?;
    let (_, _, bytes_with_values, _) = record("trace-values")?;

    let log = directory.join("lackey.log");
    let lackey =
        Tool::new("valgrind").args(["--tool=lackey", "--trace-mem=yes", "--log-file=lackey.log"]);
    let (output, lackey_seconds) = timed(lackey.arg(&plain).current_dir(&directory))?;
    output.expect_same_as(&expected)?;
    // A line with M stands for a load and a store.
    let lines = |start: &str| -> Result<f64> {
        let grep = Tool::new("grep").env("LC_ALL", "C").args(["--count", start]).arg(&log);
        Ok(grep.run()?.stdout.trim().parse()?)
    };
    let lackey_accesses = lines("^ [LSM]")? + lines("^ M")?;
    std::fs::remove_file(log)?;
    eprintln!("  {seconds:.3} s against {lackey_seconds:.1} s, at {bytes:.2} bytes per access");
    Ok([
        accesses / 1e6,
        lackey_accesses / 1e6,
        plain_seconds * 1e3,
        seconds * 1e3,
        lackey_seconds,
        lackey_seconds / seconds,
        bytes,
        bytes_with_values,
        summary_seconds * 1e9 / accesses,
    ])
}

/// It must come first, since the kernel tells only the greatest memory that any child has had.
fn long_trace(memloom: &Memloom, directory: &Path) -> Result<()> {
    eprintln!("Measuring a trace of {LONG_TRACE_ACCESSES} accesses");
    let (program, trace) = (directory.join("scatter"), directory.join("scatter.mltrace"));
    let compiler = memloom.cc().args(FLAGS).arg(TARGET).arg("--policy=trace");
    let source = repository_root().join("workloads/scatter.c");
    compiler
        .arg(format!("-DACCESSES={LONG_TRACE_ACCESSES}"))
        .arg(source)
        .arg("-o")
        .arg(&program)
        .succeed()?;
    let (output, recording_seconds) = timed(Tool::new(&program).env("MEMLOOM_TRACE", &trace))?;
    let true_blocks: f64 = output.stdout.trim().parse()?;

    let (output, seconds) = timed(summary(memloom, &trace))?;
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as u64 * 1024;
    let (summary, accesses) = parse(&output)?;
    ensure!(accesses == LONG_TRACE_ACCESSES, "the summary counts {accesses} accesses");
    let blocks = summary["blocks"].as_f64().context("the summary lacks the blocks")?;
    println!(
        "\n{accesses} accesses to {true_blocks} blocks are recorded in {recording_seconds:.1} s and {} MiB.",
        trace.metadata()?.len() >> 20
    );
    println!(
        "Their summary takes {seconds:.0} s and {} MiB, and its estimate of the blocks is off by {:.3}%.",
        peak >> 20,
        100.0 * (blocks / true_blocks - 1.0).abs()
    );
    std::fs::remove_file(trace)?;
    ensure!(peak < MEMORY_LIMIT_BYTES, "the summary took 1 GiB or more");
    Ok(())
}
