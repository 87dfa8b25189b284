//! `memloom run` on the built-in simulator.

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Output;

use crate::sandbox::Sandbox;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        stats_agree_with_the_counter_of_qemu,
        an_emulated_instruction_counts_as_one,
        the_peak_of_the_stack_grows_with_a_frame,
        stray_accesses_are_reported_with_their_lines,
        sound_programs_draw_no_warning,
        only_allowed_files_are_reached,
        a_runaway_program_stops_at_the_limit,
    ]
}

/// The numbers in the row of `--stats` that has this name.
fn row(output: &Output, name: &str) -> Result<Vec<u64>> {
    let mut rows = output.stderr.lines().filter_map(|line| line.strip_prefix(name));
    let row = rows.find(|rest| rest.starts_with([' ', ':']));
    let row = row.with_context(|| format!("no row `{name}` in {output}"))?;
    Ok(row.split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

/// The sums of the columns of the table that has this title.
fn sums(output: &Output, title: &str) -> Vec<u64> {
    let lines = output.stderr.lines().skip_while(|line| !line.starts_with(title)).skip(1);
    let rows: Vec<&str> = lines.take_while(|line| !line.is_empty()).collect();
    let cell =
        |row: &str, column: usize| row.split_whitespace().nth_back(2 - column)?.parse::<u64>().ok();
    (0..3).map(|column| rows.iter().filter_map(|row| cell(row, column)).sum()).collect()
}

fn stats_agree_with_the_counter_of_qemu(sandbox: &Sandbox) -> Result<()> {
    for flags in
        ["", "--policy=duplicate", "--policy=address --layout=interleaved -march=rv64imafdc"]
    {
        sandbox.build(&format!("-O2 {flags} simulator/counted.c"), "counted")?;
        let expected = sandbox.qemu("counted").with_instruction_clock().succeed()?.stdout;
        let output = sandbox.run("run counted --stats")?;
        ensure!(output.stdout == expected, "QEMU printed {expected}, but {output}");
        // Besides the work, the first reading of the counter and the call lie between the two.
        let (counted, work) = (expected.trim().parse::<u64>()?, row(&output, "work")?[0]);
        ensure!((work + 1..=work + 3).contains(&counted), "QEMU counted {counted}, but {output}");
        let total = row(&output, "from main")?;
        ensure!(sums(&output, "origin") == total && sums(&output, "function") == total, "{output}");
        let cells = if flags.is_empty() { 1 } else { 2 };
        ensure!(row(&output, "work")?[1..] == [500 * cells, 500 * cells], "{output}");
        ensure!(flags.is_empty() || row(&output, "frame")?[2] > 0, "{output}");
    }
    Ok(())
}

fn an_emulated_instruction_counts_as_one(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 --policy=sladdi simulator/emulated.c", "emulated")?;
    let output = sandbox.tool("run emulated --stats").run()?.expect_status(7)?;
    // The instruction and the return.
    ensure!(row(&output, "bump")? == [2, 1, 1] && row(&output, "emulated")? == [1], "{output}");
    ensure!(!output.stderr.contains("__memloom_emulate"), "{output}");
    Ok(())
}

fn the_peak_of_the_stack_grows_with_a_frame(sandbox: &Sandbox) -> Result<()> {
    let peak = |bytes: u32| {
        let source = format!("int main(void) {{ char room[{bytes}]; asm(\"\" : : \"r\"(room)); }}");
        sandbox.write("frame.c", source)?;
        sandbox.build("-O2 --policy=duplicate frame.c", "frame")?;
        anyhow::Ok(row(&sandbox.run("run frame --stats")?, "peak stack")?[0])
    };
    let (small, large) = (peak(8000)?, peak(40_000)?);
    ensure!(small > 8000 && large - small == 32_000, "the peaks are {small} and {large}");
    Ok(())
}

fn stray_accesses_are_reported_with_their_lines(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build("-O2 -g --policy=duplicate simulator/strays.c", "strays")?;
    let victim = elf.address("victim")?;
    let output = sandbox.run("run strays")?;
    let warnings: Vec<_> =
        output.stderr.lines().filter_map(|it| it.split_once("strays.c:")).collect();
    let expected = [
        "6: in peek, an ordinary load reaches 0x84000000, outside protected memory".to_owned(),
        format!("8: in overrun, a raw store reaches {victim:#010x}, inside protected memory"),
    ];
    ensure!(
        warnings.iter().map(|(_, text)| text).eq(&expected),
        "expected {expected:?}, but {output}"
    );
    Ok(())
}

/// They have interrupts, devices, borrowed registers, and ordinary accesses to plain objects.
fn sound_programs_draw_no_warning(sandbox: &Sandbox) -> Result<()> {
    for (flags, program) in [
        ("--policy=duplicate", "interrupts"),
        ("--policy=duplicate", "plain_escapes"),
        ("--policy=mask --layout=interleaved", "plain_escapes"),
        ("--policy=an -march=rv32emac", "registers"),
    ] {
        sandbox.build(&format!("-O2 {flags} programs/{program}.c"), program)?;
        let output = sandbox.run(&format!("run {program}"))?;
        // Without range checks, its load from a fixed address is right only thanks to the runtime.
        let is_expected = |line: &str| {
            flags == "--policy=duplicate" && line.contains("an ordinary load reaches 0x84000000")
        };
        ensure!(output.stderr.lines().all(is_expected), "{output}");
    }
    Ok(())
}

fn only_allowed_files_are_reached(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 simulator/touch.c", "touch")?;
    for directory in ["open", "open-not"] {
        std::fs::create_dir(sandbox.path(directory))?;
        sandbox.write(&format!("{directory}/file"), "kept")?;
    }
    std::os::unix::fs::symlink("../open-not/file", sandbox.path("open/link"))?;
    std::os::unix::fs::symlink("../open-not/new", sandbox.path("open/dangling"))?;
    for (options, request, is_granted) in [
        ("", "r open/file", false),
        ("--allow-read open", "r open/file", true),
        ("--allow-read open", "w open/file", false),
        ("--allow-read open", "remove open/file", false),
        ("--allow open/file", "w open/other", false),
        ("--allow open", "r open-not/file", false),
        ("--allow open", "w open/../open-not/file", false),
        ("--allow open", "w open/link", false),
        ("--allow open", "w open/dangling", false),
        ("--allow open", "rename open/file open-not/file", false),
        ("--allow open", "rename open-not/file open/taken", false),
        ("--allow open", "remove open/link", true),
        ("--allow open", "w open/new", true),
        ("--allow open", "rename open/new open/newer", true),
    ] {
        let command = sandbox.tool(&format!("run touch {options} -- {request}"));
        command.run()?.expect_status((!is_granted).into())?;
    }
    ensure!(sandbox.read("open/file")? == b"kept" && sandbox.read("open-not/file")? == b"kept");
    ensure!(sandbox.path("open/newer").exists() && !sandbox.path("open-not/new").exists());
    Ok(())
}

fn a_runaway_program_stops_at_the_limit(sandbox: &Sandbox) -> Result<()> {
    sandbox
        .write("spin.c", "#include <stdio.h>\nint main(void) { printf(\"so far\"); for (;;); }")?;
    sandbox.build("-O2 spin.c", "spin")?;
    let output = sandbox.tool("run spin --limit 1000000").run()?.expect_status(1)?;
    let says = |text: &str| output.stderr.contains(text);
    ensure!(says("not ended after 1000000 instructions") && says("in main"), "{output}");
    ensure!(output.stdout == "so far", "{output}");
    Ok(())
}
