//! A trace holds just what the hooks received, on every platform.

use super::{Trace, build, expect_numbers};
use crate::sandbox::Sandbox;
use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Platform::{self, AArch64, Rv32, Rv64, X86_64};
use memloom_trace::{Ending, Site, Source};

/// Each is long enough to fill its platform's buffer several times.
const WITNESSED: &[(Platform, &str)] = &[
    (X86_64, "--policy=trace -DROUNDS=8000"),
    (X86_64, "--policy=trace-values -DROUNDS=3000 -flto"),
    (X86_64, "--policy=traces/forgetful.c --policy=call-path"),
    (AArch64, "--policy=trace-values -DROUNDS=2000"),
    (Rv32, "--policy=trace-values --policy=call-path"),
    (Rv32, "--policy=trace-values --policy=duplicate -DROUNDS=200"),
    (Rv32, "--policy=trace-values --hook-level=machine -DROUNDS=200"),
    (Rv32, "--policy=trace-values --hook-level=machine --policy=duplicate -DROUNDS=200"),
    (Rv64, "--policy=trace"),
    (Rv64, "--policy=trace --hook-level=machine"),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        interrupts_lose_nothing,
        start_and_stop_choose_what_is_recorded,
        a_file_that_is_no_trace_is_kept,
        one_recorder_serves_a_program_and_its_libraries
    ];
    trials.extend(WITNESSED.iter().map(|&(platform, flags)| {
        let name = format!("traces::recording::equals_witness {platform:?} {flags}");
        crate::trial(name, move |sandbox| equals_witness(sandbox, platform, flags))
    }));
    trials
}

fn equals_witness(sandbox: &Sandbox, platform: Platform, flags: &str) -> Result<()> {
    let run =
        build(sandbox, platform, &format!("{flags} --policy=traces/witness.c traces/walk.c"))?;
    let output = run().succeed()?;
    let trace = Trace::read(sandbox, "program.mltrace")?.ending(Ending::Whole)?;
    let has_values = !flags.split(' ').any(|flag| flag == "--policy=trace");
    for (number, (line, (_, access))) in output.stdout.lines().zip(&trace.accesses).enumerate() {
        let Site { id, source } = &trace.sites[access.site as usize];
        let Source { file, function, line: row, column, origin, flags, .. } = source;
        let witnessed = line.split(' ').nth(3).unwrap_or_default();
        let value = if has_values { format!("{:09x}", access.value) } else { witnessed.to_owned() };
        let recorded = format!(
            "{} {:x} {} {value} {:x} {id:09x} {file}:{row}:{column} {function} {} {flags}",
            access.kind(),
            access.address,
            access.size,
            access.context,
            *origin as u8
        );
        ensure!(recorded == line, "access {number} was\n{line}\nbut the trace has\n{recorded}");
    }
    let (witnessed, recorded) = (output.stdout.lines().count(), trace.accesses.len());
    ensure!(witnessed == recorded && recorded > 3000, "{recorded} of {witnessed} are recorded");
    let bytes = sandbox.read("program.mltrace")?.len();
    ensure!(has_values || bytes <= 2 * recorded, "{recorded} accesses take {bytes} bytes");
    Ok(())
}

fn interrupts_lose_nothing(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 --policy=trace-values traces/ticks.c", "program")?;
    let rounds = sandbox.qemu("program").with_instruction_clock().succeed()?.stdout.parse()?;
    ensure!(rounds > 1000, "the handler left time for only {rounds} rounds");
    let trace = Trace::read(sandbox, "program.mltrace")?.ending(Ending::Whole)?;
    trace.expect_count("count", 0..rounds)?;
    trace.expect_count("count_in_handler", 0..200)
}

fn start_and_stop_choose_what_is_recorded(sandbox: &Sandbox) -> Result<()> {
    let stored = |ending| -> Result<Vec<u64>> {
        let trace = Trace::read(sandbox, "chosen name")?.ending(ending)?;
        Ok(trace.stored_by("count").into_values().flatten().collect())
    };
    build(sandbox, X86_64, "traces/window.c")?().succeed()?;
    ensure!(!sandbox.path("chosen name").exists(), "a plain build wrote a trace");

    build(sandbox, X86_64, "--policy=trace-values -flto traces/window.c")?().arg("on").succeed()?;
    let values = stored(Ending::Unfinished)?;
    ensure!(values.starts_with(&[2, 4]), "it starts with {:?}", values.first());
    expect_numbers(&values[2..], 6..10_000)?;

    // Firmware may never exit, so there a stop completes the trace.
    build(sandbox, Rv32, "--policy=trace-values traces/window.c")?().succeed()?;
    ensure!(stored(Ending::Whole)? == [2, 4]);
    sandbox.qemu("program").args(["on"]).succeed()?;
    let values = stored(Ending::Unfinished)?;
    ensure!(values.len() > 5000, "only {} were written", values.len());
    expect_numbers(&values[2..], 6..values.len() as u64 + 4)
}

fn a_file_that_is_no_trace_is_kept(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("program.mltrace", "a thesis")?;
    for platform in [X86_64, Rv32] {
        let output =
            build(sandbox, platform, "--policy=trace-values traces/cycle.c")?().succeed()?;
        let said = output.stderr.trim_end().split_once("is in the way, so the trace is ");
        Trace::read(sandbox, said.unwrap_or_default().1)?.expect_count("fill", 0..1024)?;
        ensure!(sandbox.read("program.mltrace")? == b"a thesis");
    }
    Ok(())
}

fn one_recorder_serves_a_program_and_its_libraries(sandbox: &Sandbox) -> Result<()> {
    let count = "volatile int cell; static void count(int number) { cell = number; }";
    sandbox.write("odd.c", format!("{count} void odd(int number) {{ count(number); }}"))?;
    let main = "int main() { for (int i = 0; i < 9; i++) if (i % 2) odd(i); else count(i); }";
    sandbox.write("main.c", format!("{count} void odd(int); {main}"))?;
    let _ = build(sandbox, X86_64, "--policy=trace-values -fPIC -shared odd.c")?;
    std::fs::rename(sandbox.path("program"), sandbox.path("odd.so"))?;
    build(sandbox, X86_64, "--policy=trace-values main.c ./odd.so")?().succeed()?;
    Trace::read(sandbox, "program.mltrace")?.ending(Ending::Whole)?.expect_count("count", 0..9)
}
