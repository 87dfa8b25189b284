//! Threads, signals, children, crashes and failed writes, on Linux.

use super::{Trace, build, expect_numbers};
use crate::sandbox::Sandbox;
use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Platform, Status, Tool};
use memloom_trace::Ending;

/// As in `lives.c`.
const MANY: u64 = 100_000;
const SIGNALS: u64 = 200;
const TRACE: &str = "program.mltrace";
const FILE_TOO_LARGE: u64 = 27;

type Life = fn(&Sandbox, Tool) -> Result<()>;
/// By the program's argument.
const LIVES: &[(&str, Life)] = &[
    ("threads", threads),
    ("signals", signals),
    ("jumps", jumps),
    ("fork", |sandbox, program| child(sandbox, program).map(drop)),
    ("exec", exec),
    ("killed", killed),
    ("full", full),
    ("daemon", daemon),
    ("unwritable", unwritable),
    ("piped", piped),
];

pub fn trials() -> Vec<Trial> {
    let trial = |platform| {
        crate::trial(format!("traces::lives::{platform:?}"), move |sandbox| {
            let run = build(sandbox, platform, "--policy=trace-values -pthread traces/lives.c")?;
            // qemu-user cannot start another AArch64 program.
            let is_possible = |name| platform == Platform::X86_64 || name != "exec";
            let mut lives = LIVES.iter().filter(|(name, _)| is_possible(*name));
            lives.try_for_each(|(name, check)| check(sandbox, run().arg(name)).context(*name))
        })
    };
    Platform::LINUX.map(trial).into()
}

fn whole(sandbox: &Sandbox, name: &str) -> Result<Trace> {
    Trace::read(sandbox, name)?.ending(Ending::Whole)
}

fn threads(sandbox: &Sandbox, program: Tool) -> Result<()> {
    program.succeed()?;
    let trace = whole(sandbox, TRACE)?;
    let threads = trace.stored_by("count");
    ensure!(threads.keys().copied().eq(2..=41), "the threads are {:?}", threads.keys());
    for (thread, values) in threads {
        expect_numbers(&values, 0..if thread <= 5 { MANY } else { 100 })?;
    }
    trace.expect_count("count_at_exit", 0..1)
}

fn signals(sandbox: &Sandbox, program: Tool) -> Result<()> {
    let rounds = program.succeed()?.stdout.parse()?;
    let trace = whole(sandbox, TRACE)?;
    trace.expect_count("count", 0..rounds)?;
    trace.expect_count("count_in_handler", 0..SIGNALS)
}

/// Each jump leaves a record half made, and starts the count again.
fn jumps(sandbox: &Sandbox, program: Tool) -> Result<()> {
    program.succeed()?;
    let trace = whole(sandbox, TRACE)?;
    let values: Vec<u64> = trace.stored_by("count").into_values().flatten().collect();
    for run in values.chunk_by(|_, next| *next != 0) {
        expect_numbers(run, 0..run.len() as u64)?;
    }
    // The buffer of an abandoned record must be used again.
    let (bytes, accesses) = (sandbox.read(TRACE)?.len(), trace.accesses.len());
    ensure!(bytes < 2 * accesses + (1 << 20), "{accesses} accesses take {bytes} bytes");
    trace.expect_count("count_in_handler", 0..SIGNALS)
}

/// Returns the child's trace, and its name.
fn child(sandbox: &Sandbox, program: Tool) -> Result<(Trace, String)> {
    let name = format!("{TRACE}.{}", program.succeed()?.stdout);
    whole(sandbox, TRACE)?.expect_count("count", 0..2 * MANY)?;
    let trace = Trace::read(sandbox, &name)?;
    trace.expect_count("count", 0..MANY)?;
    Ok((trace, name))
}

fn exec(sandbox: &Sandbox, program: Tool) -> Result<()> {
    let (before, name) = child(sandbox, program)?;
    before.ending(Ending::Unfinished)?;
    whole(sandbox, &format!("{name}.1"))?.expect_count("count", 0..MANY)
}

fn killed(sandbox: &Sandbox, program: Tool) -> Result<()> {
    ensure!(program.run()?.status == Status::Signalled(9));
    let threads = Trace::read(sandbox, TRACE)?.ending(Ending::Unfinished)?.stored_by("count");
    ensure!(threads.len() == 5, "the threads are {:?}", threads.keys());
    for (thread, values) in threads {
        expect_numbers(&values, 0..if thread == 1 { MANY } else { 100 })?;
    }
    let output = sandbox.run(&format!("trace summary {TRACE}"))?;
    ensure!(output.stderr.contains("the trace was cut short: the program crashed"), "{output}");
    Ok(())
}

/// A limit on the file's size stands for a full disk. The program prints its errno.
fn full(sandbox: &Sandbox, program: Tool) -> Result<()> {
    let output = program.succeed()?;
    ensure!(output.stdout == "0" && output.stderr.contains("goes on untraced"), "{output}");
    let trace = Trace::read(sandbox, TRACE)?.ending(Ending::WriteFailed(FILE_TOO_LARGE))?;
    let count = trace.stored_by("count").values().map(Vec::len).sum::<usize>() as u64;
    ensure!(count > MANY / 4, "only {count} are left");
    trace.expect_count("count", 0..count)
}

fn daemon(sandbox: &Sandbox, program: Tool) -> Result<()> {
    program.env("MEMLOOM_TRACE", "a däemon").succeed()?;
    whole(sandbox, "a däemon")?.expect_count("count", 0..MANY)
}

fn unwritable(_: &Sandbox, program: Tool) -> Result<()> {
    let output = program.env("MEMLOOM_TRACE", "missing/trace").succeed()?;
    let says = |text| output.stderr.contains(text);
    ensure!(says("cannot create the trace") && says("missing/trace"), "{output}");
    Ok(())
}

fn piped(sandbox: &Sandbox, program: Tool) -> Result<()> {
    let program = program.env("MEMLOOM_TRACE", "/dev/stdout");
    sandbox.tool("sh -c").arg(format!("({program}) | cat > piped")).succeed()?;
    whole(sandbox, "piped")?.expect_count("count", 0..MANY)?;
    // The program outlives the pipe's reader.
    let script = format!("({program}; echo $? >&2) | head -c 100 > /dev/null");
    let output = sandbox.tool("sh -c").arg(script).succeed()?;
    ensure!(output.stderr.ends_with("goes on untraced\n0\n"), "{output}");
    Ok(())
}
